import numpy as np
import pytest

import marl_envs as me
from marl_envs.testing import FakeSMAC
from marl_envs.training import RandomPolicy, evaluate
from marl_envs.training.intervals import mean_interval, rate_interval
from marl_envs.wrappers import Opponents
from tests.training.scripted import Scripted, always, batch_of


def run(envs, n_episodes, policy=None, **keywords):
    with envs:
        return evaluate(envs, policy or always(0), n_episodes, progress=False, **keywords)


@pytest.mark.parametrize("options", [{}, {"autoreset": False}, {"copy": False}])
def test_short_episodes_are_not_favoured(options):
    result = run(batch_of({"length": 1}, {"length": 10}, {"length": 4}, **options), 7)
    assert result.lengths.tolist() == [1, 1, 1, 10, 10, 4, 4]
    assert result.env_ids.tolist() == [0, 0, 0, 1, 1, 2, 2]
    assert result.returns.tolist() == [[-1, 1]] * 3 + [[-55, 55]] * 2 + [[-10, 10]] * 2
    assert result.mean_return.tolist() == [-19, 19]
    assert (result.n_episodes, result.mean_length, result.mean_team_return) == (7, 31 / 7, 0)
    assert (result.win_rate, result.win_rate_ci, result.wins) == (None, None, None)


def test_an_environment_without_a_share_is_not_stepped():
    with batch_of({"length": 2}, {"length": 2}, {"length": 2}) as envs:
        assert evaluate(envs, always(0), 1, progress=False).env_ids.tolist() == [0]
        assert [len(log[0][0]) for log in envs.get_attr("moves")] == [2, 0, 0]


def test_one_environment_shows_its_policy_unbatched_steps_and_a_shared_reward_counts_once():
    result = run(Scripted(length=3, shared=True), 2, lambda step: [0] * len(step.alive))
    assert (result.team_returns.tolist(), result.mean_return.tolist()) == ([6, 6], [6, 6])


def test_aborted_episodes_are_counted_apart_and_played_again():
    result = run(batch_of({"length": 3, "fails": {0: 2, 2: 1}}, {"length": 2}), 4)
    assert (result.n_aborted, result.lengths.tolist()) == (2, [3, 3, 2, 2])
    assert result.returns[:, 1].tolist() == [6, 6, 3, 3]


def test_a_simulator_that_always_aborts_is_an_error_and_not_a_hang():
    with pytest.raises(RuntimeError, match="environment 0 aborted 50 episodes in a row"):
        run(Scripted(length=3, fails=dict.fromkeys(range(99), 1)), 1)


@pytest.mark.parametrize(
    ("script", "wins"),
    [
        ({"info": lambda episode, time: {"battle_won": episode == 1 or time == 1}}, [0, 1, 0]),
        ({"info": lambda episode, time: {"won": True} if episode else {}}, [0, 1, 1]),
        ({"info": lambda episode, time: {"seat_1": {"won": episode == 2}}}, [0, 0, 1]),
        # The goals are 1, 0, 0; then 1, -1, 0; then 1, -1, -1.
        ({"info": lambda e, t: {"score_reward": 1 if t == 1 else -(e >= t - 1)}}, [1, 0, 0]),
        ({"info": lambda e, t: {"score_reward": e - 1}, "groups": {"right": [0, 1]}}, [1, 0, 0]),
    ],
)
def test_a_win_is_read_from_the_info(script, wins):
    result = run(batch_of({"length": 3, **script}), 3)
    assert (result.wins.tolist(), result.win_rate) == (wins, sum(wins) / 3)
    assert result.win_rate_ci == rate_interval(sum(wins), 3, 0.95)


@pytest.mark.parametrize(
    "is_win",
    [
        lambda end: end.length == 3,
        lambda end: end.returns[1] > 5 and end.team_return == 0,
        lambda end: end.obs[0, 0] == 3 and end.info["time"] == 3,
        lambda info: "time" in info and info["time"] == 3 and info.get("absent", True),
    ],
)
def test_is_win_judges_the_end_of_an_episode_and_overrules_the_info(is_win):
    script = {"info": lambda episode, time: {"time": time, "won": False}}
    result = run(batch_of({"length": 2, **script}, {"length": 3, **script}), 2, is_win=is_win)
    assert result.wins.tolist() == [False, True]


@pytest.mark.parametrize("autoreset", [True, False])
def test_a_recurrent_policy_is_told_of_every_new_episode(autoreset):
    count = np.full((2, 2), 7)

    def policy(step):
        count[step.done] = 0
        count[...] += step.acting
        return count

    with batch_of({"length": 2, "fails": {1: 1}}, {"length": 5}, autoreset=autoreset) as envs:
        evaluate(envs, policy, 4, progress=False)
        logs = [[moves[0] for moves in log if moves[0]] for log in envs.get_attr("moves")]
    assert logs == [[[1, 2], [1], [1, 2]], [[1, 2, 3, 4, 5]] * 2]


def test_episodes_that_opponents_end_alone_are_counted():
    result = run(Opponents(batch_of({"turns": [0, 0]}), {0: always(0)}), 3)
    assert result.returns.tolist() == [[3]] * 3


def test_one_seed_gives_one_result_which_agrees_with_the_simulators_own_count():
    def attack(step):
        return np.where(
            step.avail_actions[..., 6:].any(-1), step.avail_actions.cumsum(-1).argmax(-1), 4
        )

    with me.make_vec(FakeSMAC, 3, backend="serial") as envs:
        first = evaluate(envs, attack, 8, seed=1, progress=False)
        assert first.wins.sum() == sum(envs.get_attr("battles_won")) > 0
        again = evaluate(envs, attack, 8, seed=1, progress=False)
    np.testing.assert_array_equal(first.returns, again.returns)


@pytest.mark.parametrize(
    ("n", "confidence", "quantile"),
    [
        (2, 0.95, 12.706),
        (2, 0.99, 63.657),
        (10, 0.95, 2.262),
        (31, 0.9, 1.697),
        (10**5, 0.95, 1.96),
    ],
)
def test_the_interval_of_a_mean_is_students(n, confidence, quantile):
    samples = np.random.default_rng(0).normal(size=(n, 2))
    margins = mean_interval(samples, confidence) - samples.mean(axis=0)
    expected = quantile * samples.std(axis=0, ddof=1) / n**0.5
    np.testing.assert_allclose(margins, [-expected, expected], rtol=3e-4)


def test_the_interval_of_a_rate_is_wilsons():
    assert rate_interval(81, 263, 0.95) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert rate_interval(0, 20, 0.95) == pytest.approx((0, 0.1611), abs=1e-4)


def test_each_mean_has_its_own_interval():
    result = run(batch_of({"length": 1, "shared": True}, {"length": 3, "shared": True}), 2)
    assert result.mean_length_ci == pytest.approx((2 - 12.706, 2 + 12.706), abs=1e-2)
    assert result.mean_team_return_ci == pytest.approx((3.5 - 31.766, 3.5 + 31.766), abs=1e-2)
    assert tuple(result.mean_return_ci[:, 1]) == result.mean_team_return_ci
    assert run(Scripted(length=1), 1).mean_length_ci == (-np.inf, np.inf)


def test_progress_is_shown(capsys):
    with Scripted(length=1) as env:
        evaluate(env, RandomPolicy(env.spec), 3)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"n_episodes": 0}, "n_episodes"),
        ({"n_episodes": 1.5}, "n_episodes"),
        ({"n_episodes": 1, "confidence": 95}, "confidence"),
        ({"n_episodes": 1, "policy": lambda step: [0]}, "shape"),
    ],
)
def test_bad_arguments_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        run(Scripted(length=1), **keywords)
