import os
import random
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import marl_envs as me
from marl_adapters import GymnasiumAdapter
from tests.adapters import direct
from tests.adapters.comparing import compare, compare_adapted, endings
from tests.optional import need
from tests.steps import assert_same_step

FORAGING = "lbforaging:Foraging-5x5-2p-1f-v3"
WAREHOUSE = "rware:rware-tiny-2ag-v2"


def bare(name, **kwargs):
    return gymnasium.make(name, disable_env_checker=True, **kwargs)


def test_cartpole_equals_cartpole_stepped_directly():
    kwargs = {"max_episode_steps": 18}
    spec, finals = compare(
        "gym/CartPole",
        lambda: direct.Gymnasium(bare("CartPole-v1", **kwargs)),
        90,
        env_kwargs=kwargs,
    )
    assert endings(finals) == {"terminated", "truncated"}
    assert (spec.n_agents, spec.episode_limit) == (1, 18)


@pytest.mark.parametrize("name", ["Pendulum", "Taxi"])
def test_continuous_actions_and_masks_in_the_info_equal_direct_play(name):
    name = max(known for known in gymnasium.registry if known.startswith(f"{name}-v"))

    def build():
        return bare(name, max_episode_steps=5)

    compare_adapted(build, lambda: direct.Gymnasium(build()), 12)


def foraging(name=FORAGING):
    return direct.Gymnasium(
        bare(name), team=True, timed_out=lambda env, n: n == 50 and env.unwrapped.field.sum() > 0
    )


def test_lbforaging_equals_direct_play_with_its_time_limit_a_truncation():
    spec, finals = compare(f"gym/{FORAGING}", foraging, 120)
    assert endings(finals) == {"terminated", "truncated"}
    assert (spec.n_agents, spec.episode_limit, spec.shared_reward) == (2, 50, False)


def test_lbforaging_needs_no_hints():
    name = "lbforaging:Foraging-8x8-2p-2f-coop-v3"
    compare_adapted(lambda: gymnasium.make(name).unwrapped, lambda: foraging(name), 55)


def test_a_seed_repeats_in_a_field_that_has_been_played_on():
    with me.make(f"gym/{FORAGING}") as env:
        first = env.reset(seed=1)
        assert_same_step(env.reset(seed=1), first)


def test_food_eaten_on_the_last_step_is_a_termination():
    with me.make(f"gym/{FORAGING}") as env:
        env.reset(seed=0)
        game = env.get_attr("unwrapped")
        game.field[:], game.current_step = 0, 49
        game.field[2, 2], game.players[0].position, game.players[1].position = 1, (2, 1), (0, 0)
        game._gen_valid_moves()
        assert env.step([5, 0]).team_terminated


@pytest.mark.parametrize(
    ("kwargs", "limit"), [({"max_steps": 7}, 7), ({"max_inactivity_steps": 7}, 500)]
)
def test_rware_equals_direct_play_with_its_time_limits_truncations(kwargs, limit):
    def build():
        return bare(WAREHOUSE, **kwargs)

    def player():
        return direct.Gymnasium(build(), team=True, timed_out=lambda env, n: n == 7)

    backends = ("serial", "process") if limit == 7 else ("serial",)
    spec, finals = compare(lambda: bare(WAREHOUSE, **kwargs), player, 16, backends=backends)
    assert (endings(finals), spec.episode_limit) == ({"truncated"}, limit)
    compare_adapted(build, player, 9)


class FakeRelay(gymnasium.Env):
    """Agent 0 finishes on step 1 and agent 1 runs out of time on step 3."""

    observation_space = spaces.Tuple([spaces.Box(0, 9, (1,))] * 2)
    action_space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return ([9], [9]), {"valid_actions": [[1], [0, 2]]}

    def step(self, action):
        self.t += 1
        return ([self.t], [self.t]), [1, -1], [True, False], [False, self.t == 3], {}


def test_agents_of_a_tuple_end_one_by_one():
    env = me.adapt(FakeRelay())
    assert env.reset().avail_actions.tolist() == [[False, True, False], [True, False, True]]
    steps = [env.step([1, 2]) for _ in range(3)]
    assert [step.terminated.tolist() for step in steps] == [[1, 0], [0, 0], [0, 0]]
    assert [step.truncated.tolist() for step in steps] == [[0, 0], [0, 0], [0, 1]]
    assert [bool(step.done) for step in steps] == [False, False, True]
    assert [step.obs.ravel().tolist() for step in steps] == [[1, 1], [0, 2], [0, 3]]
    assert steps[1].avail_actions.tolist() == [[True, False, False], [True, True, True]]


def test_tuples_can_be_declared_one_players():
    spec = GymnasiumAdapter(FakeRelay(), multi_agent=False).spec
    assert (spec.n_agents, spec.obs_shape) == (1, {"0": (1,), "1": (1,)})


def test_the_wrong_number_of_end_flags_is_refused():
    simulator = FakeRelay()
    simulator.step = lambda action: (([0], [0]), 0, [False] * 3, False, {})
    env = me.adapt(simulator)
    env.reset()
    with pytest.raises(me.EnvError, match="3 end flags for 2 agents"):
        env.step([1, 0])


def catan(config=None):
    return bare("catanatron_gym:catanatron-v1", config=config)


@pytest.mark.heavy
def test_catanatron_equals_direct_play():
    need("catanatron_gym")
    config = {"representation": "mixed", "vps_to_win": 3}
    source, player = "gym/catanatron_gym:catanatron", lambda: direct.Gymnasium(catan(config))
    spec, finals = compare(source, player, 150, backends=["serial"], env_kwargs={"config": config})
    assert "terminated" in endings(finals)
    assert (spec.n_actions, list(spec.obs_shape)) == (290, ["board", "numeric"])
    compare_adapted(lambda: catan().unwrapped, lambda: direct.Gymnasium(catan()), 30)


@pytest.mark.heavy
def test_catanatron_equals_direct_play_in_workers_once_its_moves_are_in_order():
    need("catanatron_gym")
    # Its lists of moves come from sets that hold None, whose hash differs between processes.
    code = """
from tests.adapters.test_gymnasium import compare, direct, orderly_catan
compare(orderly_catan, lambda: direct.Gymnasium(orderly_catan()), 150)
"""
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", code], cwd=root, env=environment, check=True)


def orderly_catan():
    from catanatron import Color, RandomPlayer
    from catanatron_gym.envs import CatanatronEnv

    class Orderly(RandomPlayer):
        def decide(self, game, playable_actions):
            return random.choice(sorted(playable_actions, key=repr))

    class Game(CatanatronEnv):
        def get_valid_actions(self):
            self.game.state.playable_actions.sort(key=repr)
            return super().get_valid_actions()

    return Game({"vps_to_win": 3, "enemies": [Orderly(Color.RED)]})


@pytest.mark.heavy
def test_each_catanatron_game_has_its_own_opponents_and_leaves_random_alone():
    catanatron = need("catanatron")

    class Counting(catanatron.RandomPlayer):
        n_moves = 0

        def decide(self, game, playable_actions):
            self.n_moves += 1
            return super().decide(game, playable_actions)

    enemy, before = Counting(catanatron.Color.RED), random.getstate()
    kwargs = {"config": {"enemies": [enemy]}}
    with me.make_vec(catan, 2, env_kwargs=kwargs, backend="serial") as envs:
        step = envs.reset(seed=[1, 2])
        counts = [[own.n_moves for (own,) in envs.get_attr("enemies")]]
        for _ in range(12):
            step = envs.step(np.argmax(step.avail_actions[:1], axis=-1), env_ids=[0])
        counts.append([own.n_moves for (own,) in envs.get_attr("enemies")])
    assert (np.diff(counts, axis=0)[0] > 0).tolist() == [True, False]
    assert enemy.n_moves == 0
    assert random.getstate() == before
