"""With `max_restarts`, a failure costs the episodes that it touched, and nothing else."""

import os
import signal

import numpy as np
import pytest

import marl_envs as me
from marl_envs.wrappers import LastAction
from tests.faults.fakes import (
    abort,
    counters,
    drop_connection,
    fail,
    first_times,
    hang,
    idle,
    logged,
)
from tests.faults.processes import is_running, wait_until
from tests.steps import assert_same_step

both_pools = pytest.mark.parametrize("backend", ["serial", "process"])


def times(step):
    return step.obs[:, 0, 2].tolist()


def assert_aborted(step, before, lost):
    assert np.flatnonzero(step.aborted).tolist() == lost
    assert step.done[lost].all()
    assert step.truncated[lost].all()
    assert step.team_truncated[lost].all()
    assert not step.terminated[lost].any()
    assert not step.reward[lost].any()
    np.testing.assert_array_equal(step.final.obs[lost], before.obs[lost])
    np.testing.assert_array_equal(step.final.state[lost], before.state[lost])


@both_pools
def test_a_game_that_drops_its_connection_twice_costs_one_episode(backend, tmp_path, caplog):
    def on_relaunch():
        if (tmp_path / "drop_connection-0").exists():
            first_times(1, tmp_path, fail)()

    cues = {("state", 50): first_times(1, tmp_path, drop_connection), "build": on_relaunch}
    log = tmp_path / "log"
    with counters(4, {1: cues}, backend=backend, max_restarts=3, log=log) as envs:
        first = step = envs.reset(seed=0)
        for _ in range(50):
            before, step = step, envs.step(idle(envs))
        assert_aborted(step, before, [1])
        assert times(step) == [50, 0, 50, 50]
        assert step.obs[1, 0, 1] != first.obs[1, 0, 1]
        after = envs.step(idle(envs))
        assert times(after) == [51, 1, 51, 51]
        assert not after.aborted.any()
    assert logged(log, "build") == logged(log, "close") == [0, 1, 1, 2, 3]
    assert [record.levelname for record in caplog.records] == ["WARNING"] * 2
    assert "the game hung up" in caplog.text


@pytest.mark.parametrize("cue", [abort, hang])
def test_a_lost_worker_is_rebuilt_and_the_others_go_on_untouched(cue, tmp_path):
    cues = {3: {("state", 3): first_times(1, tmp_path, cue)}}
    with (
        LastAction(counters(4, cues, limit=5, max_restarts=1, timeout=3)) as envs,
        LastAction(counters(4, limit=5, backend="serial")) as calm,
    ):
        step, _ = envs.reset(seed=0), calm.reset(seed=0)
        for t in range(1, 10):
            actions = np.full((4, 2), t % 2)
            before, step = step, envs.step(actions)
            assert_same_step(step[:2], calm.step(actions)[:2])
            assert_aborted(step, before, [2, 3] if t == 3 else [])
            if t == 3:
                assert not step.obs[2:, :, 3:].any()
        assert times(step) == [4, 4, 1, 1]


def test_bystanders_of_a_lost_worker_come_back_aborted_when_next_stepped():
    with counters(4, {2: {("step", 2): abort}}, max_restarts=1) as envs:
        envs.reset()
        before = envs.step(idle(envs))
        assert envs.step([[0, 0]], env_ids=[2]).aborted.tolist() == [True]
        np.testing.assert_array_equal(envs.get_obs(env_ids=[3]), before.obs[[3]])
        envs.send(idle(envs))
        ids, step = envs.recv()
        assert ids.tolist() == [0, 1, 2, 3]
        assert_aborted(step, before, [3])
        assert times(step) == [2, 2, 1, 0]


def test_without_automatic_resets_an_aborted_episode_waits_for_reset():
    with counters(2, max_restarts=1, autoreset=False) as envs:
        envs.reset(seed=0)
        before = envs.step(idle(envs))
        (pid,) = envs.call("run", os.getpid, env_ids=[0])
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_running(pid))
        step = envs.step(idle(envs))
        assert_aborted(step, before, [0])
        assert times(step) == [1, 2]
        with pytest.raises(RuntimeError, match="environment 0 has ended"):
            envs.step(idle(envs))
        assert envs.reset(env_ids=[0]).obs[0, 0, 1] != before.obs[0, 0, 1]
        assert times(envs.step(idle(envs))) == [1, 3]


@both_pools
def test_a_failed_automatic_reset_keeps_the_episode_that_ended_well(backend, tmp_path):
    cues = {0: {("reset", 2): first_times(1, tmp_path, fail)}}
    with counters(2, cues, limit=1, max_restarts=1, backend=backend) as envs:
        envs.reset()
        step = envs.step(idle(envs))
        assert not step.aborted.any()
        assert step.team_reward.tolist() == [1, 1]
        assert (times(step.final), times(step)) == ([1, 1], [0, 0])
        assert step.final.info == [{"t": 1}, {"t": 1}]


def test_a_reset_that_fails_is_tried_again_with_its_seed(tmp_path):
    cues = {1: {("reset", 1): first_times(1, tmp_path, abort)}}
    with counters(4, cues, max_restarts=1) as envs, counters(4, backend="serial") as calm:
        assert_same_step(envs.reset(seed=3), calm.reset(seed=3))
        assert_same_step(envs.step(idle(envs)), calm.step(idle(envs)))


@both_pools
def test_a_rebuilt_environment_keeps_its_attributes_and_reset_options(backend):
    with counters(2, {0: {("step", 2): fail}}, max_restarts=1, backend=backend) as envs:
        envs.reset(options={"level": 3})
        envs.set_attr("bonus", 10)
        rewards = [envs.step(idle(envs)).team_reward.tolist() for _ in range(3)]
        assert rewards == [[11, 11], [0, 11], [11, 11]]
        assert envs.get_attr("options") == [{"level": 3}] * 2


@both_pools
def test_past_the_budget_the_error_is_final(backend):
    with counters(2, {1: {("step", 1): fail}}, max_restarts=2, backend=backend) as envs:
        envs.reset(seed=0)
        tokens = {envs.step(idle(envs)).obs[1, 0, 1] for _ in range(2)}
        assert len(tokens) == 2
        with pytest.raises(me.EnvError, match="All 2 restarts have been used"):
            envs.step(idle(envs))
        with pytest.raises(me.EnvError, match="final"):
            envs.reset()


def test_a_relaunch_that_hangs_is_bounded_too(tmp_path):
    def on_relaunch():
        if (tmp_path / "abort-0").exists():
            hang()

    cues = {("step", 1): first_times(1, tmp_path, abort), "build": on_relaunch}
    with counters(1, {0: cues}, max_restarts=1, timeout=2) as envs:
        envs.reset()
        with pytest.raises(me.EnvError, match=r"failed in build.*timed out"):
            envs.step(idle(envs))


def test_a_call_survives_a_worker_that_was_killed_before_it():
    with counters(2, max_restarts=1) as envs:
        before = envs.reset()
        pid = envs.call("run", os.getpid)[1]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_running(pid))
        assert envs.get_attr("t") == [0, 0]
        assert_aborted(envs.step(idle(envs)), before, [1])


def test_a_stuck_worker_is_noticed_although_the_others_keep_recv_busy(tmp_path):
    cues = {0: {("step", 1): first_times(1, tmp_path, hang)}}
    with counters(4, cues, max_restarts=1, timeout=2) as envs:
        envs.reset()
        envs.send(idle(envs))
        aborted = []

        def both_came_back():
            ids, step = envs.recv(2)
            envs.send(idle(envs)[:2], ids)
            aborted.extend(ids[step.aborted].tolist())
            return sorted(aborted) == [0, 1]

        wait_until(both_came_back)


def test_a_call_that_ends_its_worker_is_not_made_again():
    with counters(2, max_restarts=1) as envs:
        envs.reset()
        with pytest.raises(me.EnvError, match=r"environment 1 failed in call\('run'\).*SIGABRT"):
            envs.call("run", abort, env_ids=[1])
        assert envs.step(idle(envs)).aborted.tolist() == [False, True]
