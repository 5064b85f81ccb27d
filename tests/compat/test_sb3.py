from functools import partial

import gymnasium
import numpy as np
import pytest

import marl_envs as me
from marl_envs.compat import to_sb3
from marl_envs.wrappers import Monitor, NormalizeReward, Opponents
from tests.compat.fakes import Scripted, scripted
from tests.optional import need

pytestmark = pytest.mark.heavy
SMALL = {"n_steps": 32, "batch_size": 32, "n_epochs": 1, "seed": 0, "device": "cpu"}


def test_ppo_learns_the_very_weights_that_it_learns_on_sb3_s_own_vectorizer():
    sb3, vec_env = need("stable_baselines3"), need("stable_baselines3.common.vec_env")
    factory = partial(gymnasium.make, "CartPole-v1", max_episode_steps=15)

    def learn(envs):
        model = sb3.PPO("MlpPolicy", envs, **SMALL).learn(192)
        envs.close()
        return model.policy.parameters_to_vector()

    ours = learn(to_sb3(me.make_vec(factory, 2, copy=False)))
    np.testing.assert_array_equal(ours, learn(vec_env.DummyVecEnv([factory] * 2)))


@pytest.mark.parametrize("continuous", [False, True])
def test_ppo_trains_one_policy_for_all_agents(continuous):
    sb3 = need("stable_baselines3")
    kwargs = {"continuous_actions": continuous}
    with me.make_vec("mpe2/simple_spread", 2, env_kwargs=kwargs, backend="serial") as envs:
        view = to_sb3(envs)
        assert view.has_attr("action_masks") is not continuous
        model = sb3.PPO("MlpPolicy", view, **SMALL).learn(192)
    assert [episode["l"] for episode in model.ep_info_buffer] == [25] * 6


def test_maskable_ppo_plays_catanatron_across_resets_without_an_illegal_action():
    contrib = need("sb3_contrib")
    need("catanatron_gym")
    kwargs = {"max_episode_steps": 20}
    source = "gym/catanatron_gym:catanatron-v1"
    with me.make_vec(source, 2, env_kwargs=kwargs, backend="serial") as envs:
        model = contrib.MaskablePPO("MlpPolicy", to_sb3(envs), **SMALL).learn(128)
    assert len(model.ep_info_buffer) >= 6
    assert model.rollout_buffer.action_masks.mean() < 0.2


def test_slots_get_their_own_ends_masks_and_statistics():
    need("stable_baselines3")
    view = to_sb3(scripted({"length": 2, "dies_at": 1}, {"aborts_at": 2}))
    view.seed(5)
    view.set_options({"level": 1})
    assert view.reset()[:, 0].tolist() == [1, 2, 1, 2]
    assert view.get_attr("seeds") == [[5], [5], [6], [6]]
    assert view.get_attr("options", 3) == [[{"level": 1}]]
    assert not view.step(np.zeros(4))[2].any()
    assert np.stack(view.env_method("action_masks")).sum(axis=1).tolist() == [3, 1, 3, 3]
    _, _, dones, infos = view.step(np.zeros(4))
    assert dones.all()
    assert np.stack(view.env_method("action_masks")).all()
    assert [info["TimeLimit.truncated"] for info in infos] == [True, False, True, True]
    assert [info["terminal_observation"][0] for info in infos] == [21, 0, 11, 12]
    assert [info.get("episode", {}).get("r") for info in infos] == [3, 5, None, None]
    assert [info["t"] for info in view.reset_infos] == [0] * 4


def test_a_method_runs_once_in_a_simulator_that_several_slots_share():
    need("stable_baselines3")
    view = to_sb3(scripted({}, {}))
    view.reset()
    view.set_attr("n_calls", 10, indices=2)
    assert view.env_method("count") == [1, 1, 11, 11]
    assert not view.has_attr("missing")
    assert view.render().shape == (4, 4, 3)


def last_records(envs):
    view = to_sb3(envs)
    view.reset()
    infos = [view.step(np.zeros(view.num_envs))[3] for _ in range(3)][-1]
    view.close()
    return [(info["episode"]["r"], info["episode"]["l"], info["episode"]["word"]) for info in infos]


def test_a_monitors_record_is_kept_with_each_agents_own_return():
    need("stable_baselines3")

    def monitored():
        return Monitor(scripted({}), info_keywords=["word"])

    both = [(6, 3, "text"), (9, 3, "text")]
    assert last_records(NormalizeReward(monitored())) == both
    assert last_records(Opponents(monitored(), {0: lambda step: [[0]]})) == both[1:]
    each = [lambda: NormalizeReward(Monitor(Scripted(), info_keywords=["word"]))]
    assert last_records(me.make_vec(each, backend="serial")) == both
