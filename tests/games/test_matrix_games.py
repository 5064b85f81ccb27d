"""The matrix games and the two-step game, against values worked out from their rules."""

import itertools

import numpy as np
import pytest

import marl_envs as me

OUTCOMES = [[0, 0], [0, 1], [1, 0], [1, 1]]


def pay(env_id, outcomes, **kwargs):
    envs = me.make_vec(env_id, len(outcomes), env_kwargs=kwargs)
    envs.reset()
    return envs.step(outcomes).reward


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("stag_hunt", [[4, 4], [-50, 3], [3, -50], [1, 1]]),
        ("StagHunt", [[4, 4], [-50, 3], [3, -50], [1, 1]]),
        ("prisoners_dilemma", [[3, 3], [0, 4], [4, 0], [1, 1]]),
        ("chicken", [[3, 3], [1, 4], [4, 1], [0, 0]]),
    ],
)
def test_the_stag_hunt_family_pays_a_tenth_of_its_points(name, points):
    np.testing.assert_allclose(pay(f"games/{name}", OUTCOMES), np.divide(points, 10))
    assert pay(f"games/{name}", OUTCOMES, reward_scale=1).tolist() == points


@pytest.mark.parametrize(
    ("name", "kwargs", "points"),
    [
        ("climbing", {}, [11, -30, 0, -30, 7, 6, 0, 0, 5]),
        ("penalty", {}, [-100, 0, 10, 0, 2, 0, 10, 0, -100]),
        ("penalty", {"k": 0}, [0, 0, 10, 0, 2, 0, 10, 0, 0]),
    ],
)
def test_common_payoff_games_pay_both_alike_for_25_rounds(name, kwargs, points):
    outcomes = list(itertools.product(range(3), repeat=2))
    assert pay(f"games/{name}", outcomes, **kwargs).T.tolist() == [points, points]
    spec = me.make(f"games/{name}").spec
    assert (spec.shared_reward, spec.episode_limit) == (True, 25)


@pytest.mark.parametrize(
    ("kwargs", "points"),
    [
        ({"payoffs": (1, 2, 3, 4)}, [[1, 1], [2, 3], [3, 2], [4, 4]]),
        ({"payoffs": [[1, 2], [3, 4]]}, [[1, 1], [2, 3], [3, 2], [4, 4]]),
        ({"payoffs": [[1, 2], [3, 4]], "common_payoff": True}, [[1, 1], [2, 2], [3, 3], [4, 4]]),
        ({"payoffs": [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]}, [[1, 5], [2, 6], [3, 7], [4, 8]]),
    ],
)
def test_any_game_can_be_given_by_its_payoffs(kwargs, points):
    assert pay("games/matrix", OUTCOMES, **kwargs).tolist() == points


def test_players_with_unequal_choices_are_masked():
    env = me.make("games/matrix", env_kwargs={"payoffs": np.arange(12).reshape(2, 2, 3)})
    assert env.reset().avail_actions.tolist() == [[True, True, False], [True, True, True]]
    assert env.step([1, 2]).reward.tolist() == [5, 11]


def test_a_player_sees_its_own_last_actions_and_then_the_others():
    env = me.make("games/stag_hunt", env_kwargs={"memory": 2})
    assert env.reset().obs.tolist() == [[-1] * 4] * 2
    assert env.step([0, 1]).obs.tolist() == [[-1, 0, -1, 1], [-1, 1, -1, 0]]
    assert env.step([1, 1]).obs.tolist() == [[0, 1, 1, 1], [1, 1, 0, 1]]


def test_stag_hunt_is_truncated_at_ten_rounds_and_counts_each_episodes_outcomes():
    envs = me.make_vec("games/stag_hunt", 1)
    envs.reset()
    rounds = [[0, 0]] * 4 + [[1, 1]] * 3 + [[0, 1]] * 2 + [[1, 0]]
    for _ in range(2):
        *earlier, last = (envs.step([actions]) for actions in rounds)
        assert not any(step.done[0] for step in earlier)
        assert last.truncated.all()
        assert last.final.alive.all()
        assert not last.terminated.any()
        assert last.final.obs.tolist() == [[[1, 0], [0, 1]]]
        assert last.obs.tolist() == [[[-1, -1], [-1, -1]]]
        assert last.final.info == [
            {"coop&coop_num": 4, "defect&defect_num": 3, "coop&defect_num": 2, "defect&coop_num": 1}
        ]


def test_counters_can_be_turned_off():
    env = me.make("games/stag_hunt", env_kwargs={"counters": False})
    env.reset()
    assert env.step([0, 0]).info == {}


def test_each_environment_keeps_its_own_payoffs_across_episodes():
    envs = me.make_vec("games/stag_hunt", 3, env_kwargs={"episode_limit": 1, "reward_scale": 1})
    envs.set_attr("payoffs", (0, 7, 8, 0), env_ids=[1])
    envs.reset()
    envs.reset(options={"payoffs": (0, 5, 6, 0)}, env_ids=[2])
    for _ in range(3):
        assert envs.step([[0, 1]] * 3).reward.tolist() == [[-50, 3], [7, 8], [5, 6]]
    assert envs.get_attr("payoffs")[1].tolist() == [[[0, 7], [8, 0]], [[0, 8], [7, 0]]]


@pytest.mark.parametrize(
    ("kwargs", "reason"),
    [
        ({"payoffs": [1, 2, 3]}, r"shape \(3,\)"),
        ({"payoffs": [[1, 2, 3], [4, 5, 6]]}, r"shape \(2, 3\)"),
        ({"payoffs": [[1, 2], [3]]}, "array of numbers"),
        ({"payoffs": [1, 2, 3, np.inf]}, "finite"),
        ({"payoffs": np.arange(8).reshape(2, 2, 2), "common_payoff": True}, "differ"),
        ({"episode_limit": 0}, "episode_limit"),
        ({"memory": 0}, "memory"),
    ],
)
def test_bad_arguments_are_refused_with_the_reason(kwargs, reason):
    with pytest.raises(me.EnvError, match=f"ValueError: .*{reason}"):
        me.make("games/stag_hunt", env_kwargs=kwargs)


def test_payoffs_of_another_size_are_refused_in_a_running_game():
    with pytest.raises(me.EnvError, match=r"expected \(2, 2, 2\)"):
        me.make("games/stag_hunt").set_attr("payoffs", np.eye(3))


@pytest.mark.parametrize(
    ("name", "n_agents"),
    [
        ("stag_hunt", 3),
        ("two_step", 1),
        ("escalation", 3),
        ("monster_hunt", 1),
        ("monster_hunt", 23),
    ],
)
def test_a_wrong_agent_count_is_refused_with_the_reason(name, n_agents):
    with pytest.raises(me.EnvError, match=rf"n_agents is {n_agents}, but .* takes 2 .*agents: \w+"):
        me.make(f"games/{name}", env_kwargs={"n_agents": n_agents})


@pytest.mark.parametrize(("branch", "points"), [(0, [7, 7, 7, 7]), (1, [0, 1, 1, 8])])
def test_two_step_pays_by_agent_0s_branch_and_terminates(branch, points):
    envs = me.make_vec("games/two_step", 4)
    assert envs.reset().state.tolist() == [[1, 0, 0]] * 4
    first = envs.step([[branch, 0], [branch, 1]] * 2)
    assert first.state.tolist() == [[0, 1 - branch, branch]] * 4
    assert (first.obs == first.state[:, None]).all()
    assert not first.reward.any()
    assert not first.done.any()
    second = envs.step(OUTCOMES)
    assert second.team_reward.tolist() == points
    assert second.terminated.all()
    assert not second.truncated.any()
    assert not second.final.alive.any()
    assert second.state.tolist() == [[1, 0, 0]] * 4


def test_two_steps_payoffs_are_parameters():
    env = me.make("games/two_step", env_kwargs={"payoffs": np.arange(8).reshape(2, 2, 2)})
    env.reset()
    env.step([1, 0])
    assert env.step([1, 0]).reward.tolist() == [6, 6]
