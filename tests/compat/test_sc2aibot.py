import os
import threading
from functools import partial

import psutil
import pytest

import marl_envs as me
from marl_envs.compat import SC2VecEnv, make_sc2env
from tests.compat.fakes import FakeSC2Env
from tests.optional import need


def kinds(time_steps):
    return [time_step.step_type for time_step in time_steps]


def test_actions_and_time_steps_pass_through_workers_that_end_on_close():
    with SC2VecEnv([lambda: FakeSC2Env(1), partial(FakeSC2Env, 3)]) as envs:
        pids = {time_step.observation["pid"] for time_step in envs.reset()}
        assert len(pids - {os.getpid()}) == envs.n_envs == 2
        actions = [("move", [[0], [3, 4]]), {"any": {"thing"}}]
        time_steps = envs.step(actions)
        assert [time_step.observation["echo"] for time_step in time_steps] == actions
        assert kinds(time_steps) == ["last", "mid"]
        envs.reset_done_envs()
        with pytest.raises(TypeError, match="an action cannot be pickled"):
            envs.step([None, threading.Lock()])
        assert kinds(envs.step([None, None])) == ["first", "mid"]
        with pytest.raises(ValueError, match="1 actions for 2"):
            envs.step([None])
    assert not any(map(psutil.pid_exists, pids))
    with pytest.raises(RuntimeError, match="closed"):
        envs.reset()


def test_a_failed_game_is_rebuilt_while_restarts_last():
    with SC2VecEnv([partial(FakeSC2Env, 9)] * 2, max_restarts=2) as envs:
        envs.reset()
        for failure in ("die", "raise"):
            assert kinds(envs.step([None, failure])) == ["mid", "first"]
            assert envs.aborted.tolist() == [False, True]
        assert kinds(envs.step([None, None])) == ["mid", "mid"]
        assert not envs.aborted.any()
        with pytest.raises(me.EnvError, match="the game is lost") as caught:
            envs.step([None, "raise"])
        assert caught.value.env_id == 1


def test_a_stuck_game_times_out():
    with SC2VecEnv([FakeSC2Env], timeout=0.2) as envs, pytest.raises(me.EnvError, match="timed"):
        envs.step(["hang"])


def test_only_a_reset_follows_an_interrupt():
    with SC2VecEnv([FakeSC2Env] * 2, backend="serial") as envs:
        with pytest.raises(KeyboardInterrupt):
            envs.step([None, "interrupt"])
        with pytest.raises(RuntimeError, match="interrupted"):
            envs.step([None, None])
        assert kinds(envs.reset()) == ["first", "first"]
        assert kinds(envs.step([None, None])) == ["mid", "mid"]


def test_bad_factories_and_two_players_are_refused():
    for env_fns in ([], [FakeSC2Env()]):
        with pytest.raises(ValueError, match="env_fns"):
            SC2VecEnv(env_fns)
    with pytest.raises(me.EnvError, match="ZeroDivisionError"):
        SC2VecEnv([lambda: 1 / 0], backend="serial")
    envs = SC2VecEnv([partial(FakeSC2Env, n_players=2)], backend="serial")
    with envs, pytest.raises(me.EnvError, match="one player"):
        envs.reset()


@pytest.mark.heavy
def test_sc2aibot_s_arguments_make_a_game_whose_own_time_steps_survive_the_journey():
    actions = need("pysc2_evolved.lib.actions")

    def make_mock(**kwargs):
        from absl import flags
        from pysc2_evolved.env import mock_sc2_env, sc2_env

        sc2_env.SC2Env = mock_sc2_env.SC2TestEnv  # In the worker alone.
        game = make_sc2env(**kwargs)
        assert flags.FLAGS.is_parsed()
        return game

    sizes = {"screen_size_px": (32, 32), "minimap_size_px": (16, 16)}
    factory = partial(make_mock, map_name="MoveToBeacon", step_mul=8, visualize=False, **sizes)
    with SC2VecEnv((factory,)) as envs:
        assert envs.reset()[0].first()
        (time_step,) = envs.step([actions.FUNCTIONS.no_op()])
    assert time_step.mid()
    assert time_step.observation.feature_screen.player_relative.shape == (32, 32)
    assert time_step.observation.feature_minimap.player_relative.shape == (16, 16)
