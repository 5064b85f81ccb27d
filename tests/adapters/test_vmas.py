import random

import numpy as np
import psutil
import pytest

import marl_envs as me
from marl_envs.training import RandomPolicy
from tests.adapters import direct
from tests.adapters.comparing import compare, endings
from tests.optional import need
from tests.steps import assert_same_play, assert_same_step, play

pytestmark = pytest.mark.heavy


@pytest.fixture
def vmas():
    return need("vmas")


class OneRow(direct.Parallel):
    """A VMAS batch of one."""

    def __init__(self, simulator):
        self.simulator, self.has_state = simulator, False
        self.names = [agent.name for agent in simulator.agents]
        self.observation_spaces = list(simulator.observation_space)
        self.action_spaces = list(simulator.action_space)

    def reset(self, seed):
        return direct.Report(self.by_name(self.simulator.reset(seed=seed)))

    def step(self, actions):
        given = [np.reshape(actions[name], (1, -1)) for name in self.names]
        obs, reward, terminated, truncated, infos = self.simulator.step(given)
        infos = [{key: value[0].numpy() for key, value in own.items()} for own in infos]
        return direct.Report(
            self.by_name(obs),
            {name: float(own) for name, own in zip(self.names, reward, strict=True)},
            set(self.names if terminated else ()),
            set(self.names if truncated else ()),
            info=dict(zip(self.names, infos, strict=True)) if any(infos) else {},
        )

    def by_name(self, tensors):
        return {name: own[0].numpy() for name, own in zip(self.names, tensors, strict=True)}


@pytest.mark.parametrize(
    ("name", "kwargs", "backends"),
    [
        ("simple_tag", {}, ["serial", "process"]),
        ("simple_world_comm", {"continuous_actions": False}, ["serial"]),
        (
            "simple_world_comm",
            {"continuous_actions": False, "multidiscrete_actions": True},
            ["serial"],
        ),
        ("dropout", {"n_agents": 12, "max_steps": 12, "continuous_actions": False}, ["serial"]),
    ],
)
def test_each_seeded_row_equals_a_batch_of_one_stepped_directly(vmas, name, kwargs, backends):
    kwargs = {"max_steps": 3, **kwargs}

    def player():
        return OneRow(vmas.make_env(name, 1, terminated_truncated=True, **kwargs))

    n_steps = 40 if name == "dropout" else 7
    spec, finals = compare(f"vmas/{name}", player, n_steps, backends=backends, env_kwargs=kwargs)
    assert endings(finals) == {"truncated"} | ({"terminated"} if name == "dropout" else set())
    assert spec.episode_limit == kwargs["max_steps"]


@pytest.mark.parametrize("dict_spaces", [False, True])
def test_an_adapted_batch_goes_on_as_vmas_would(vmas, dict_spaces):
    kwargs = {"max_steps": 5, "seed": 4, "n_agents": 12}
    twin = vmas.make_env("dropout", 6, terminated_truncated=True, **kwargs)
    actions = np.random.default_rng(0).uniform(-1, 1, (14, 6, 12, 2)).astype(np.float32)
    obs, expected = twin.reset(), []
    first = np.stack(obs, axis=1)
    for own in actions:
        obs, rewards, terminated, truncated, _ = twin.step(list(own.swapaxes(0, 1)))
        final, done = np.stack(obs, axis=1), terminated | truncated
        if done.all():
            obs = twin.reset()
        else:
            for row in np.flatnonzero(done).tolist():
                obs = twin.reset_at(row)
        flags = terminated, truncated & ~terminated
        expected.append((np.stack(obs, axis=1), final, np.stack(rewards, axis=1), *flags))

    with me.adapt(vmas.make_env("dropout", 6, dict_spaces=dict_spaces, **kwargs)) as envs:
        assert envs.batch_shape == (6,)
        np.testing.assert_array_equal(envs.reset().obs, first)
        for own, wanted in zip(actions, expected, strict=True):
            step = envs.step(own)
            found = step.obs, step.final.obs, step.reward, step.team_terminated, step.team_truncated
            for one, other in zip(found, wanted, strict=True):
                np.testing.assert_array_equal(one, other)
    assert all(any(step[kind].any() for step in expected) for kind in (3, 4))


def test_a_batch_has_no_workers_and_one_environment_no_batch_axis(vmas):
    children = psutil.Process().children()
    with me.make_vec("vmas/balance", 5) as envs, me.make("vmas/balance") as env:
        assert psutil.Process().children() == children
        assert envs.get_attr("num_envs") == [5] * 5
        np.testing.assert_array_equal(
            env.reset(seed=2).obs, envs.reset(seed=[0, 1, 2, 3, 4]).obs[2]
        )


@pytest.mark.parametrize("name", ["navigation", "give_way"])
def test_rows_that_are_left_out_of_a_step_stand_still(vmas, name):
    whole, parts = (me.make_vec(f"vmas/{name}", 3, env_kwargs={"max_steps": 4}) for _ in range(2))
    policy, step = RandomPolicy(whole.spec, 0), whole.reset(seed=1)
    parts.reset(seed=1)
    for _ in range(6):
        actions = policy(step)
        step = whole.step(actions)
        for rows in ([1], [2, 0]):
            assert_same_step(parts.step(actions[rows], env_ids=rows), step[rows])


def test_a_goal_that_the_batch_shares_is_drawn_again_each_episode(vmas):
    envs = me.make_vec("vmas/simple_speaker_listener", 2, env_kwargs={"max_steps": 1})
    assert len({step.obs[0, 0].tobytes() for step in play(envs, 20)}) == 3


def test_a_seed_repeats_whatever_other_batches_and_the_caller_draw(vmas):
    import torch

    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    before = states()
    envs, other = (me.make_vec("vmas/discovery", 3, env_kwargs={"max_steps": 3}) for _ in range(2))
    assert not np.array_equal(envs.reset().obs, other.reset().obs)
    assert_same_play(play(envs, 7, seed=5), play(other, 7, seed=5))
    assert states() == before


def test_dict_observations_keep_their_leaves_and_give_up_their_mask(vmas):
    import torch
    from vmas.scenarios.mpe.simple import Scenario

    class Labelled(Scenario):
        def observation(self, agent):
            right = agent.state.pos[:, :1] > 0
            mask = right & (torch.arange(9) == 4)
            return {"pos": agent.state.pos, "vel": agent.state.vel, "action_mask": mask}

    step = me.adapt(vmas.make_env(Labelled(), 8, continuous_actions=False, seed=0)).reset()
    assert list(step.obs) == ["pos", "vel"]
    legal = np.where(step.obs["pos"][..., 0] > 0, 4, 0)
    assert set(legal.ravel()) == {0, 4}
    np.testing.assert_array_equal(step.avail_actions, np.arange(9) == legal[..., None])


def test_an_unknown_scenario_gives_the_nearest(vmas):
    with pytest.raises(ValueError, match="vmas/navigation"):
        me.make_vec("vmas/navigaton", 2)
