"""check_env finds no error in the real simulators, and only the doubts that are true of them."""

import importlib
from functools import partial

import pytest

from marl_envs.testing import check_env
from tests.optional import need

NO_CHANCE, UNENDED = "gave the same trajectory", "no episode ended"
SHORT = {"max_cycles": 5}


def assert_only_doubts(source, env_kwargs, expected, max_steps=30):
    doubts = check_env(source, env_kwargs=env_kwargs, max_steps=max_steps)
    assert [doubt for doubt in doubts if not any(words in doubt for words in expected)] == []


@pytest.mark.parametrize(
    ("name", "env_kwargs", "doubts"),
    [
        ("gym/CartPole-v1", {}, []),
        ("gym/Pendulum-v1", {"max_episode_steps": 9}, []),
        ("gym/Taxi", {"max_episode_steps": 9}, []),
        ("gym/lbforaging:Foraging-8x8-2p-2f-coop-v3", {"max_episode_steps": 9}, []),
        ("gym/rware:rware-tiny-2ag-v2", {"max_steps": 9}, []),
        ("mpe2/simple_spread", SHORT, []),
        ("mpe2/simple_speaker_listener", SHORT | {"continuous_actions": True}, []),
        ("mpe/simple_spread", SHORT, []),
        ("games/monster_hunt", {}, [UNENDED]),
        ("games/stag_hunt", {}, []),
        ("games/two_step", {}, []),
    ],
)
def test_light_simulators(name, env_kwargs, doubts):
    assert_only_doubts(name, env_kwargs, doubts)


def from_module(module, *args, **kwargs):
    return importlib.import_module(module).parallel_env(*args, **kwargs)


def mamujoco():
    return need("gymnasium_robotics").mamujoco_v1.parallel_env("Hopper", "3x1")


def old_cartpole():
    return need("gym").make("CartPole-v1")


def mock_pysc2():
    sc2_env = need("pysc2_evolved.env.sc2_env")
    return need("pysc2_evolved.env.mock_sc2_env").SC2TestEnv(
        players=[sc2_env.Agent(sc2_env.Race.terran)],
        agent_interface_format=sc2_env.parse_agent_interface_format(
            feature_screen=8, feature_minimap=8
        ),
    )


battle = partial(from_module, "magent2.environments.battle_v4")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("package", "source", "env_kwargs", "doubts"),
    [
        ("pygame", "pettingzoo/butterfly/cooperative_pong", {}, [UNENDED, NO_CHANCE]),
        # Its reset leaves the zombies' spawn timer running.
        ("pygame", "pettingzoo/butterfly/knights_archers_zombies", SHORT, ["last episode behind"]),
        ("pymunk", "pettingzoo/butterfly/pistonball", SHORT | {"n_pistons": 4}, []),
        ("pygame", "pettingzoo/sisl/pursuit", SHORT, []),
        ("Box2D", "pettingzoo/sisl/multiwalker", SHORT, []),
        ("pygame", "pettingzoo/classic/tictactoe", {}, [NO_CHANCE]),
        ("pygame", "pettingzoo/classic/rps", SHORT, [NO_CHANCE]),
        ("chess", "pettingzoo/classic/chess", {}, [NO_CHANCE, UNENDED]),
        ("rlcard", "pettingzoo/classic/leduc_holdem", {}, []),
        ("shimmy", "pettingzoo/classic/hanabi", {}, []),
        ("gfootball", "football/academy_3_vs_1_with_keeper", {}, [UNENDED]),
        ("jaxmarl", "smax/3m", {}, []),
        ("vmas", "vmas/navigation", {"max_steps": 5}, []),
        ("catanatron_gym", "gym/catanatron_gym:catanatron-v1", {}, [UNENDED]),
        ("magent2", battle, SHORT | {"map_size": 12}, [NO_CHANCE]),
        ("gymnasium_robotics", mamujoco, {}, []),
        ("gym", old_cartpole, {}, []),
        ("pysc2_evolved", mock_pysc2, {}, [NO_CHANCE, "after exactly 10 steps"]),
    ],
)
def test_heavy_simulators(package, source, env_kwargs, doubts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log there.
    need(package)
    assert_only_doubts(source, env_kwargs, doubts)
