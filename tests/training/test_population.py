import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import marl_envs as me
from marl_envs.testing import strategies
from marl_envs.training import Population, RandomPolicy, SelfPlay, cross_play
from tests.training.scripted import Scripted, always, batch_of

# Member k always plays k and earns it, so the later member wins, and a move names its maker.
RACE = {"length": 2, "pays_action": True}


def ladder(n, **keywords):
    return Population(map(always, range(n)), seed=0, **keywords)


def lineups(envs):
    """Who held each seat in each episode, by environment, as the game itself saw it."""
    logs = [[moves for moves in log if moves[0]] for log in envs.get_attr("moves")]
    assert all(len(set(own)) == 1 for log in logs for moves in log for own in moves)
    return [[tuple(own[0] for own in moves) for moves in log] for log in logs]


def joined(batches, name):
    return np.concatenate([getattr(batch, name) for batch in batches]).ravel().tolist()


def test_bad_populations_are_refused():
    with pytest.raises(ValueError, match=r"unknown scheme 'league'.*'weighted'"):
        ladder(2, scheme="league")
    with pytest.raises(ValueError, match="size"):
        Population()
    with pytest.raises(ValueError, match="full at 2"):
        ladder(2).add(always(2))
    with pytest.raises(TypeError, match="callable"):
        Population([3])
    with pytest.raises(IndexError, match="no member 5"):
        ladder(2).freeze(5)
    with pytest.raises(ValueError, match="no members"):
        SelfPlay(Scripted(**RACE), Population(size=2)).run(1)


@pytest.mark.parametrize(
    ("sides", "message"),
    [(["seat"], "two sides"), ([0, 1], "seat_2.*on none"), ([0, (0, 1, 2)], "more than once")],
)
def test_bad_sides_are_refused(sides, message):
    with pytest.raises(ValueError, match=message):
        SelfPlay(Scripted(n_seats=3, **RACE), ladder(2), sides=sides)


def test_self_play_is_the_latest_against_itself_from_the_next_episode_on():
    population = ladder(2, size=3, scheme="self_play")
    with batch_of(RACE, RACE | {"length": 3}) as envs:
        games = SelfPlay(envs, population)
        games.run(2)
        population.add(always(2))
        games.run(4)
        assert lineups(envs) == [[(1, 1), (2, 2), (2, 2)], [(1, 1), (2, 2)]]
        assert games.seating.tolist() == [[2, 2], [2, 2]]


@pytest.mark.parametrize("autoreset", [True, False])
def test_every_episode_has_a_new_uniform_draw_and_seats_rotate(autoreset):
    population = ladder(4)
    with batch_of(RACE, RACE, autoreset=autoreset) as envs:
        SelfPlay(envs, population).run(400)
        played = lineups(envs)
    met = []
    for env_id, log in enumerate(played):
        for episode, lineup in enumerate(log):
            assert lineup[(env_id + episode) % 2] == 3
            met.append(lineup[(env_id + episode + 1) % 2])
    counts, results = np.bincount(met), population.results
    assert np.abs(counts - 100).max() < 30
    assert results.wins[3].tolist() == results.losses[:, 3].tolist() == [*counts[:3], 0]
    assert results.draws[3, 3] == 2 * counts[3]
    assert results.score[3].tolist() == [1, 1, 1, 0.5]
    assert results.mean_return[:, 3].tolist() == [0, 2, 4, 6]
    assert np.isnan(results.score[0, 1])


def test_weighted_draws_favour_the_members_that_win():
    population = ladder(3, scheme="weighted")
    population.results.record([[2, 0]] * 8 + [[1, 2]] * 8, [[1, 0]] * 16)
    expected = np.array([0.1, 0.9, 0.5]) ** 2 / 1.07
    np.testing.assert_allclose(population.odds(2), expected)
    np.testing.assert_allclose(np.bincount(population.draw(5000)[:, 1]) / 5000, expected, atol=0.02)


def test_teams_share_a_member_and_more_than_two_sides_rotate():
    groups = {"red": [0, 3], "green": [1], "blue": [2]}
    population = ladder(5)
    with batch_of(RACE | {"n_seats": 4, "groups": groups}) as envs:
        SelfPlay(envs, population).run(60)
        [log] = lineups(envs)
    assert all(lineup[0] == lineup[3] and lineup[k % 3] == 4 for k, lineup in enumerate(log))
    assert population.results.games.sum() == 30 * 6
    assert not np.triu(population.results.wins).any()


def test_each_learner_gets_all_its_own_moves_and_no_others():
    population, got = ladder(1, size=3), {1: [], 2: []}
    for member, batches in got.items():
        population.add(always(member), learn=batches.append)
    with batch_of(RACE, RACE | {"length": 3}) as envs:
        games = SelfPlay(envs, population)
        games.run(30)
        moves = [move for log in envs.get_attr("moves") for m in log for own in m for move in own]
        for member, batches in got.items():
            made = [member] * moves.count(member)
            assert joined(batches, "actions") == joined(batches, "reward") == made != []
        population.freeze(1)
        got[1].clear()
        games.run(6)
    assert not got[1]


def test_a_transition_runs_from_turn_to_turn_and_ends_in_its_own_episode():
    population, got = Population(size=1), []
    population.add(always(0), learn=got.append)
    with Scripted(turns=[0, 1, 1, 0, 0], truncates=True) as env:
        SelfPlay(env, population).run(10)
    names = "seats", "obs", "next_obs", "reward", "first", "truncated", "terminated"
    assert list(zip(*(joined(got, name) for name in names), strict=True)) == 2 * [
        (1, 1, 2, 1 + 2, True, False, False),
        (0, 0, 3, -1 - 2 - 3, True, False, False),
        (0, 3, 4, -4, False, False, False),
        (0, 4, 5, -5, False, True, False),
        (1, 2, 5, 3 + 4 + 5, False, True, False),
    ]


def test_an_aborted_episode_gives_no_result_and_no_last_transition():
    population, got = Population(size=1), []
    population.add(always(0), learn=got.append)
    with batch_of({"length": 3, "fails": {0: 2}, "deaths": {0: 1}}) as envs:
        SelfPlay(envs, population).run(5)
    assert joined(got, "reward") == [-1, 1, -1, 1, 2, 3]
    assert joined(got, "terminated") == [True, False, True, False, False, True]
    assert population.results.games.tolist() == [[2]]


@given(strategies.environments(strategies.specs(min_agents=2, shared_reward=False)), st.booleans())
def test_transitions_chain_in_any_game(game, copy):
    population, got = Population(size=1), []
    population.add(RandomPolicy(game.spec, 0), learn=got.append)
    with me.make_vec(game, 2, backend="serial", copy=copy) as envs:
        SelfPlay(envs, population, sides=range(envs.spec.n_agents), seed=0).run(15)
    last = {}
    for move in (batch[row] for batch in got for row in range(len(batch))):
        before = last.get((move.env_ids, move.seats))
        assert move.first == (before is None or before.terminated or before.truncated)
        if not move.first:
            np.testing.assert_equal(
                (move.obs, move.state, move.avail_actions),
                (before.next_obs, before.next_state, before.next_avail_actions),
            )
        last[move.env_ids, move.seats] = move
    assert last


@pytest.mark.parametrize("crossing", [False, True])
def test_recurrent_members_start_every_episode_afresh(crossing):
    def counter():
        count = np.full((2, 2), 5)

        def policy(step):
            count[step.done] = 0
            count[...] += step.acting
            return count

        return policy

    population = Population([counter() for _ in range(3)], seed=0)
    with batch_of({"turns": [0, 1, 1, 0, 1]}, {"length": 2}) as envs:
        if crossing:
            cross_play(envs, population, 4, progress=False)
        else:
            SelfPlay(envs, population).run(60)
        moves = [own for log in envs.get_attr("moves") for episode in log for own in episode]
    assert len(moves) > 40
    assert all(own == list(range(1, len(own) + 1)) for own in moves)


@pytest.mark.parametrize("make", [lambda: batch_of(RACE, RACE), lambda: Scripted(**RACE)])
def test_cross_play_meets_every_pair_from_both_sides(make):
    with make() as envs:
        results = cross_play(envs, [always(1), always(0), always(2)], 3, progress=False)
    assert (results.games == 6).all()
    assert results.score.tolist() == [[0.5, 1, 0], [0, 0.5, 0], [1, 1, 0.5]]
    assert results.mean_return[:, 0].tolist() == [2, 0, 4]


def test_cross_play_cancels_the_advantage_of_a_seat():
    with Scripted(length=1) as env:
        assert (cross_play(env, ladder(2), 3, progress=False).score == 0.5).all()
