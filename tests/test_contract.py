"""The parts of the contract that are about the interface itself. tests/laws has the laws."""

import dataclasses
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import marl_envs as me
from marl_envs.wrappers import AgentID
from tests.faults.fakes import Counter, counters, idle
from tests.faults.parallel_fake import ParallelFake
from tests.optional import need
from tests.steps import assert_same_step


def test_a_step_is_frozen_indexed_by_rows_and_picklable():
    with me.make_vec([lambda: Counter(0, limit=1), lambda: Counter(1)], backend="serial") as envs:
        first = envs.reset()
        step = envs.step(idle(envs))
    with pytest.raises(dataclasses.FrozenInstanceError):
        step.obs = None
    assert first.info == [{}, {}]
    assert first.info[0] is not first.info[1]
    assert (step[0].obs.shape, step[0].done.shape, step[0].final.info) == ((2, 3), (), {"t": 1})
    assert step[[1, 0]].final.obs[:, 0, 0].tolist() == [1, 0]
    assert_same_step(step[step.done], step[:1])
    assert_same_step(pickle.loads(pickle.dumps(step)), step)
    with pytest.raises(TypeError, match="only a batched Step"):
        step[0][0]


def test_the_getters_tell_of_the_latest_step():
    with AgentID(counters(3, backend="serial")) as envs:
        envs.reset()
        step = envs.step([[0, 0]], env_ids=[1])
        assert envs.get_obs()[:, 0, 2].tolist() == [0, 1, 0]
        np.testing.assert_array_equal(envs.get_obs(env_ids=[1]), step.obs)
        np.testing.assert_array_equal(envs.get_state(env_ids=[1]), step.state)
        np.testing.assert_array_equal(envs.get_avail_actions(env_ids=[1]), step.avail_actions)
        sizes = {"obs_shape": 5, "state_shape": 3, "n_actions": 3, "n_agents": 2}
        assert envs.get_env_info() == {**sizes, "episode_limit": 100}


def test_one_environment_never_resets_itself_and_has_no_batch_methods():
    with me.make(lambda: Counter(limit=1)) as env:
        env.reset()
        step = env.step([0, 0])
        assert step.done
        assert step.final is step
        assert (env.batch_shape, hasattr(env, "n_envs")) == ((), False)
        with pytest.raises(RuntimeError, match="has ended its episode"):
            env.step([0, 0])
        with pytest.raises(TypeError, match="for batches"):
            env.send([0, 0])


@pytest.mark.parametrize(("state", "shape"), [("auto", (3,)), ("obs", (6,)), (None, None)])
def test_options_reach_an_adapter_that_a_factory_wraps(state, shape):
    factory = lambda: AgentID(me.adapt(Counter()))  # noqa: E731
    with me.make_vec(factory, 2, backend="serial", state=state, check_masks=False) as envs:
        step = envs.reset()
        assert envs.spec.state_shape == shape
        assert (step.state is None) if shape is None else (step.state.shape == (2, *shape))
        assert not envs.step(idle(envs) + 2).done.any()


def test_automatic_resets_use_each_environments_last_options():
    with counters(2, limit=1, backend="serial") as envs:
        envs.reset(options={"level": 1})
        envs.reset(options={"level": 2}, env_ids=[1])
        envs.step(idle(envs))
        assert envs.get_attr("n_resets") == [2, 3]
        assert envs.get_attr("options") == [{"level": 1}, {"level": 2}]


@pytest.mark.parametrize(
    ("env_ids", "cause"),
    [([2], "between 0 and 1"), ([-1], "between"), ([0, 0], "repeat"), ([True, False], "mask")],
)
def test_bad_env_ids_are_refused(env_ids, cause):
    with counters(2, backend="serial") as envs, pytest.raises(ValueError, match=cause):
        envs.reset(env_ids=env_ids)


def test_set_attr_reaches_the_simulator_through_its_own_wrappers():
    with me.make("gym/CartPole-v1") as env:
        env.set_attr("gravity", 1.0)
        assert env.get_attr("unwrapped").gravity == env.get_attr("gravity") == 1.0


@pytest.mark.heavy
def test_tensors_are_actions_too():
    torch = need("torch")
    with counters(2, backend="serial") as envs:
        envs.reset()
        envs.step(torch.ones(2, 2, 1, dtype=torch.int64))
        envs.step(torch.ones(2, 2, requires_grad=True))
        assert envs.get_attr("t") == [2, 2]


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: me.make("mpe2/simple_sprad"), ValueError, "nearest ids are mpe2/simple_spread"),
        (lambda: me.make_vec("gyn/CartPole-v1", 2), ValueError, "gym/CartPole-v1"),
        (lambda: me.make("gym/nowhere:Game-v0"), ImportError, "nowhere is not installed"),
        (lambda: me.adapt(object()), TypeError, "get_env_info.*possible_agents"),
        (lambda: me.adapt(Counter), TypeError, "got the class Counter"),
        (lambda: me.make(gymnasium.make("CartPole-v1")), TypeError, "adapt"),
        (lambda: me.make_vec("gym/CartPole-v1"), TypeError, "needs n_envs"),
        (lambda: me.make_vec([Counter], 2), ValueError, "1 factories"),
        (lambda: me.make(Counter).reset(seed=1.5), ValueError, "whole number"),
        (lambda: counters(2, backend="serial").reset(seed=[1]), ValueError, "1 seeds for 2"),
    ],
)
def test_a_mistake_in_making_names_its_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_a_space_that_arrays_cannot_hold_is_refused_by_name():
    simulator = ParallelFake()
    simulator.observation_space = lambda name: spaces.Dict(chat=spaces.Text(5))
    with pytest.raises(ValueError, match="agent 'a' has a Text at 'chat'"):
        me.adapt(simulator)


@pytest.mark.parametrize(
    ("source", "options"),
    [("gym/CartPole-v1", {"low": -0.01, "high": 0.01}), ("games/stag_hunt", {"payoffs": [9] * 4})],
)
def test_a_snapshot_carries_the_options_of_its_automatic_resets(source, options):
    with me.make_vec(source, 1) as first, me.make_vec(source, 1) as second:
        first.reset(seed=0, options=options)
        second.restore(first.snapshot())
        actions = np.zeros((1, first.spec.n_agents), int)
        for _ in range(25):
            assert_same_step(second.step(actions), first.step(actions))
