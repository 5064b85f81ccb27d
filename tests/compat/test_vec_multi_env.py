from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces

from marl_envs.compat import getattr_unwrapped, to_vec_multi_env
from marl_envs.wrappers import AgentID
from tests.compat.fakes import Scripted, scripted
from tests.optional import need

UNEQUAL = {"sizes": (1, 2), "actions": [spaces.Discrete(3, start=-1), spaces.Box(0, 9, (2,))]}


def test_everything_is_indexed_by_agent_first_and_unpadded():
    envs = scripted(UNEQUAL, UNEQUAL, {**UNEQUAL, "length": 1}, copy=False)
    view = to_vec_multi_env(envs)
    assert (view.num_agents, view.num_envs) == (2, 3)
    assert view.action_space == spaces.Tuple(UNEQUAL["actions"])
    first = view.reset()
    view.step_async([np.array([-1, 0, 1]), np.arange(6).reshape(3, 2)])
    obs, rewards, dones, infos = view.step_wait()
    np.testing.assert_equal(envs.get_attr("received"), [[-1, [0, 1]], [0, [2, 3]], [1, [4, 5]]])
    assert [own.tolist() for own in obs] == [[[11], [11], [1]], [[12, 12], [12, 12], [2, 2]]]
    assert tuple(own[0] for own in obs) in view.observation_space
    assert (rewards.tolist(), dones.tolist()) == ([[1] * 3, [2] * 3], [False, False, True])
    assert [own.tolist() for own in infos[2]["terminal_observation"]] == [[11], [12, 12]]
    assert first[0].tolist() == [[1]] * 3


@pytest.mark.parametrize("actions", [np.zeros((3, 2)), np.zeros((2, 2)), np.full((2, 3), 0.5)])
def test_transposed_short_or_fractional_actions_are_refused(actions):
    view = to_vec_multi_env(scripted({}, {}, {}))
    view.reset()
    with pytest.raises(ValueError, match="agent"):
        view.step(actions)


def test_attributes_are_found_in_the_outermost_layer_that_has_them():
    view = to_vec_multi_env(AgentID(scripted({}, {})))
    view.seed(4)
    view.reset()
    assert getattr_unwrapped(SimpleNamespace(venv=view), "num_agents") == 2
    assert view.getattr_unwrapped("seeds") == [4]
    assert getattr_unwrapped(AgentID(Scripted()), "n_calls") == 0
    assert view.get_attr("seeds", 1) == [[5]]
    view.set_attr("n_calls", 5, [0])
    assert view.env_method("count") == [6, 1]
    with pytest.raises(AttributeError, match="missing"):
        view.getattr_unwrapped("missing")


@pytest.mark.heavy
def test_spaces_can_be_old_gym_s():
    old = need("gym").spaces
    actions = [spaces.Discrete(3), spaces.Dict(a=spaces.MultiDiscrete([2, 2]))]
    view = to_vec_multi_env(scripted({"actions": actions}), old_gym=True)
    expected = [old.Discrete(3), old.Dict({"a": old.MultiDiscrete([2, 2])})]
    assert view.action_space == old.Tuple(expected)
    assert isinstance(view.observation_space[0], old.Box)


@pytest.mark.heavy
def test_a_stable_baselines_wrapper_reaches_the_view_s_attributes():
    view = to_vec_multi_env(scripted({}, {}))
    wrapper = need("stable_baselines3.common.vec_env").VecMonitor
    wrapped = wrapper(view)
    assert (wrapped.num_agents, wrapped.unwrapped) == (2, view)
