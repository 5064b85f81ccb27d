"""Snapshots of the real simulators that only a full installation has."""

import numpy as np
import pytest

import marl_envs as me
from marl_envs.training import RandomPolicy
from tests.optional import need
from tests.snapshots.replaying import assert_replays
from tests.steps import assert_same_step, play

pytestmark = pytest.mark.heavy


def split_ant():
    from gymnasium_robotics import mamujoco_v1

    return mamujoco_v1.parallel_env("Ant", "2x4")


@pytest.mark.parametrize(
    ("package", "source"),
    [
        ("mujoco", "gym/Ant-v5"),
        ("mujoco", "gym/Humanoid-v5"),
        ("mujoco", "gym/Reacher-v5"),
        ("gymnasium_robotics", "gym/gymnasium_robotics:PointMaze_UMaze-v3"),
        ("gymnasium_robotics", split_ant),
        ("catanatron_gym", "gym/catanatron_gym:catanatron-v1"),
        ("chess", "pettingzoo/classic/chess"),
        ("rlcard", "pettingzoo/classic/texas_holdem"),
        ("scipy", "pettingzoo/sisl/pursuit"),
        ("pymunk", "pettingzoo/butterfly/cooperative_pong"),
        ("pymunk", "pettingzoo/butterfly/knights_archers_zombies"),
    ],
)
def test_replays(package, source):
    need(package)
    assert_replays(lambda: me.make(source), 60)


@pytest.mark.parametrize(
    ("package", "source"),
    [
        ("Box2D", "gym/LunarLander"),
        ("Box2D", "pettingzoo/sisl/multiwalker"),
        ("pymunk", "pettingzoo/butterfly/pistonball"),
        ("pyspiel", "pettingzoo/classic/hanabi"),
        ("magent2", lambda: need("magent2.environments.battle_v4").parallel_env(map_size=12)),
    ],
)
def test_state_in_compiled_code_is_refused(package, source):
    need(package)
    with me.make(source) as env:
        env.reset(seed=0)
        with pytest.raises(NotImplementedError, match="cannot take snapshots"):
            env.snapshot()


def test_mamujoco_goes_from_one_environment_into_workers():
    need("gymnasium_robotics")
    with me.make(split_ant) as env, me.make_vec(split_ant, 2, backend="process") as envs:
        step = play(env, 20)[-1]
        envs.restore(env.snapshot())
        envs.restore(envs.snapshot()[::-1])
        policy = RandomPolicy(env.spec, 0)
        for _ in range(5):
            actions = policy(step)
            step, many = env.step(actions), envs.step([actions] * 2)
            assert_same_step(many[0], step)
            assert_same_step(many[1], step)


def test_mujoco_keeps_its_structures_and_views_and_gets_its_model_back():
    need("mujoco")
    with me.make("gym/Hopper-v5") as env:
        play(env, 3)
        inner = env.simulator.unwrapped
        data, model, masses = inner.data, inner.model, inner.model.body_mass.copy()
        inner.height_view = data.qpos[1:2]
        snapshot = env.snapshot()
        model.body_mass[:], model.opt.gravity[2] = 1, -1
        env.restore(snapshot), env.step(np.ones((1, 3)))
        assert inner.data is inner.mujoco_renderer.data is data
        assert inner.height_view.item() == data.qpos[1]
        assert (model.body_mass.tolist(), model.opt.gravity[2]) == (masses.tolist(), -9.81)


def test_the_physics_of_another_model_is_refused(tmp_path):
    need("mujoco")
    with me.make("gym/InvertedPendulum-v5") as env:
        with open(env.get_attr("fullpath")) as file:
            xml = file.read().replace("<worldbody>", '<worldbody><site name="extra"/>')
        (tmp_path / "other.xml").write_text(xml)
        options = {"xml_file": str(tmp_path / "other.xml")}
        with me.make("gym/InvertedPendulum-v5", env_kwargs=options) as other:
            env.reset(), other.reset()
            with pytest.raises(ValueError, match="another model"):
                other.restore(env.snapshot())
