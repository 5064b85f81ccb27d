import numpy as np
import pytest

import marl_envs as me
from marl_envs.training import RandomPolicy
from marl_envs.wrappers import Monitor, TimeLimit
from tests.steps import assert_same_step, play
from tests.wrappers.games import batch, endless, game

NOOPS = np.zeros((3, 3), int)


@pytest.mark.parametrize("seed", range(12))
def test_an_episode_is_the_bare_one_cut_at_the_limit(seed):
    with game(max_length=5)() as bare, TimeLimit(game(max_length=5)(), 3) as limited:
        expected, _ = bare.reset(seed), limited.reset(seed)
        policy = RandomPolicy(bare.spec, seed)
        for elapsed in (1, 2, 3):
            actions = policy(expected)
            expected = bare.step(actions)
            if elapsed == 3 and not expected.done:
                expected = expected.replace(done=np.True_, truncated=expected.alive)
            assert_same_step(limited.step(actions), expected)
            if expected.done:
                break
        with pytest.raises(RuntimeError, match="call reset"):
            limited.step(actions)


def test_each_environment_has_its_own_clock():
    with TimeLimit(batch(endless()), 3) as envs:
        envs.reset(seed=0)
        envs.step(NOOPS[:1], env_ids=[2])
        ended = [np.flatnonzero(envs.step(NOOPS).done).tolist() for _ in range(6)]
    assert ended == [[], [2], [0, 1], [], [2], [0, 1]]


def test_the_next_episode_gets_the_last_options():
    with TimeLimit(batch(endless()), 1) as envs:
        envs.reset(seed=0, options={"level": 2})
        assert envs.step(NOOPS).info == [{"options": {"level": 2}}] * 3


def test_it_matches_gymnasiums_limit_on_cartpole():
    with (
        me.make("gym/CartPole-v1", env_kwargs={"max_episode_steps": 12}) as theirs,
        TimeLimit(me.make("gym/CartPole-v1"), 12) as ours,
    ):
        steps = play(ours, 100)
        for step, expected in zip(steps, play(theirs, 100), strict=True):
            assert_same_step(step, expected)
    assert any(step.team_truncated for step in steps)
    assert any(step.team_terminated for step in steps)


@pytest.mark.parametrize(("own", "declared"), [(None, 5), (3, 3), (8, 5)])
def test_the_spec_declares_the_shorter_limit(own, declared):
    with TimeLimit(game(limit=own)(), 5) as env:
        assert env.get_env_info()["episode_limit"] == declared


@pytest.mark.parametrize("limit", [0, -1, 2.5, None, "3", True])
def test_a_limit_that_is_no_count_is_refused(limit):
    with game()() as env, pytest.raises(ValueError, match="max_steps must be a whole number"):
        TimeLimit(env, limit)


def test_a_monitor_that_would_miss_the_cut_episodes_gets_a_warning():
    with game()() as env, pytest.warns(UserWarning, match=r"Monitor\(TimeLimit"):
        TimeLimit(Monitor(env), 3)
