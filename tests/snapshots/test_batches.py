"""Snapshots through wrappers and on the pools."""

import numpy as np
import pytest

import marl_envs as me
from marl_envs.testing import FakeSMAC
from marl_envs.training import RandomPolicy
from marl_envs.wrappers import AgentID, FrameStack, LastAction, TimeLimit
from tests.snapshots.replaying import assert_replays, go_on
from tests.steps import assert_same_play, assert_same_step, play


def wrap(env):
    return AgentID(FrameStack(LastAction(TimeLimit(env, 6)), 3))


def wrapped_battle():
    return wrap(me.adapt(FakeSMAC()))


@pytest.fixture(scope="module", params=["serial", "process"])
def envs(request):
    with wrap(me.make_vec(FakeSMAC, 3, backend=request.param, n_workers=2)) as envs:
        yield envs


def test_a_batch_replays_through_wrappers_and_automatic_resets(envs):
    step = play(envs, 4)[-1]
    snapshots = envs.snapshot()
    expected = go_on(envs, step, 12)
    assert expected[1].truncated.any()
    for _ in range(2):
        restored = envs.restore(snapshots)
        np.testing.assert_array_equal(restored.obs, step.obs)
        assert_same_play(go_on(envs, restored, 12), expected)


def test_one_environment_goes_into_many(envs):
    with wrapped_battle() as env:
        step = play(env, 3)[-1]
        envs.restore(env.snapshot())
        policy = RandomPolicy(env.spec, 0)
        while not step.done:
            actions = policy(step)
            step, many = env.step(actions), envs.step([actions] * 3)
            for row in range(3):
                assert_same_step(many.final[row], step)
        np.testing.assert_array_equal(many.obs, [env.reset().obs] * 3)


def test_copies_of_one_snapshot_share_nothing(envs):
    play(envs, 1)
    envs.restore(envs.snapshot([2]))
    step = envs.step([[2] * 3, [3] * 3, [2] * 3])
    assert_same_step(step[0], step[2])
    assert (step.state[0] != step.state[1]).any()


def test_restoring_some_rows_leaves_the_rest_alone(envs):
    before = play(envs, 2)[-1]
    envs.restore(envs.snapshot([0, 2]), env_ids=[2, 0])
    np.testing.assert_array_equal(envs.get_obs(), before.obs[::-1])


def test_wrappers_inside_the_workers_are_restored_too():
    with me.make_vec(wrapped_battle, 2, backend="process", n_workers=2) as envs:
        step = play(envs, 4)[-1]
        snapshots = envs.snapshot()
        actions = RandomPolicy(envs.spec, 0)(step)
        expected = [envs.step(actions)[::-1], envs.step(np.ones((2, 3)))[::-1]]
        envs.restore(snapshots[::-1])
        assert_same_play([envs.step(actions[::-1]), envs.step(np.ones((2, 3)))], expected)
        assert expected[1].done.all()


def test_one_wrapped_environment_replays():
    assert_replays(wrapped_battle, 10)


def test_a_snapshot_of_an_ended_episode_restores_its_end():
    with wrapped_battle() as env:
        assert play(env, 6)[-1].done
        snapshot = env.snapshot()
        following = env.reset()
        assert env.restore(snapshot).done
        with pytest.raises(RuntimeError, match="call reset"):
            env.step([1, 1, 1])
        assert_same_step(env.reset(), following)


def test_a_snapshot_of_something_else_is_refused(envs):
    before = envs.reset(seed=0)
    for other in (me.adapt(FakeSMAC()), wrap(me.adapt(FakeSMAC("8m")))):
        with other:
            other.reset()
            with pytest.raises(ValueError, match="cannot be restored into"):
                envs.restore(other.snapshot())
    np.testing.assert_array_equal(envs.get_obs(), before.obs)
