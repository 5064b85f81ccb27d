import importlib
import sys
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces

import marl_envs as me
from tests.adapters import direct
from tests.adapters.comparing import compare, compare_adapted, endings
from tests.optional import need


class FakeShifts(pettingzoo.ParallelEnv):
    """Agent a terminates on step 1, c arrives on step 2, and b and c are truncated on step 4."""

    possible_agents = ["a", "b", "c"]

    def observation_space(self, agent):
        return spaces.Box(0, 99, (3 if agent == "b" else 1,), np.float64)

    def action_space(self, agent):
        return spaces.Discrete(4 if agent == "b" else 2)

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, ["a", "b"]
        return self.look()

    def look(self):
        obs = {a: np.random.uniform(1, 9, self.observation_space(a).shape) for a in self.agents}
        masks = {"b": {"action_mask": np.arange(4) != self.t}} if self.t % 2 else {}
        return obs, {a: masks.get(a, {}) for a in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        self.t += 1
        self.agents += ["c"] if self.t == 2 else []
        obs, infos = self.look()
        rewards = {a: actions.get(a, 0) + 0.5 for a in self.agents}
        terminated = {a: a == "a" for a in self.agents}
        truncated = dict.fromkeys(self.agents, self.t == 4)
        self.agents = [a for a in self.agents if not (terminated[a] or truncated[a])]
        return obs, rewards, terminated, truncated, infos


class FakeShiftsWithState(FakeShifts):
    """It has no state_space, and no state before a reset or after the last step."""

    def state(self):
        return np.array([self.t, 1 / len(self.agents)])


@pytest.mark.parametrize("fake", [FakeShifts, FakeShiftsWithState])
def test_agents_come_and_go_in_fixed_slots(fake):
    has_state = fake is FakeShiftsWithState
    spec, finals = compare(
        fake, lambda: direct.Parallel(fake(), has_state=has_state), 9, backends=["serial"]
    )
    assert endings(finals) == {"death", "truncated"}
    assert [final["alive"].tolist() for final in finals[:2]] == [[0, 1, 0], [0, 1, 1]]
    assert spec.state_shape == ((2,) if has_state else (5,))


def test_a_simulator_with_no_state_is_not_reset_to_look_for_one():
    simulator = FakeShifts()
    me.adapt(pettingzoo.utils.BaseParallelWrapper(simulator))
    assert not hasattr(simulator, "t")


def test_a_state_that_fails_within_an_episode_is_an_error():
    class Failing(FakeShifts):
        state_space = spaces.Box(0, 9, (1,))

        def state(self):
            return [1 / (1 - self.t)]

    env = me.adapt(Failing())
    env.reset()
    with pytest.raises(me.EnvError, match="ZeroDivisionError"):
        env.step([0, 0, 0])


def test_a_space_that_arrays_cannot_hold_is_refused_by_name():
    class Chatty(FakeShifts):
        def observation_space(self, agent):
            return spaces.Dict(message=spaces.Text(5), position=spaces.Discrete(2))

    with pytest.raises(ValueError, match="agent 'a' has a Text at 'message'"):
        me.adapt(Chatty())


def test_an_environment_that_the_user_registered_has_an_id(monkeypatch):
    entry = pettingzoo.EnvSpec(id="lab/shifts-v2", entry_point=FakeShifts)
    monkeypatch.setitem(pettingzoo.parallel_registry, entry.id, entry)
    for name in ("lab/shifts", "lab/shifts_v2", "lab/shifts-v2"):
        assert me.make(f"pettingzoo/{name}").spec.agent_names == ("a", "b", "c")


def test_a_missing_extra_gives_its_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "pettingzoo.sisl.multiwalker.multiwalker", None)
    with pytest.raises(ImportError, match=r'pip install "pettingzoo\[sisl\]"'):
        me.make_vec("pettingzoo/sisl/multiwalker", 2)


def test_an_unknown_game_gives_the_nearest():
    with pytest.raises(ValueError, match="pettingzoo/classic/tictactoe_v"):
        me.make("pettingzoo/classic/tic_tac_toe")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "kwargs", "n_steps", "ends"),
    [
        ("butterfly/cooperative_pong", {"max_cycles": 6}, 8, {"truncated"}),
        ("butterfly/pistonball", {"max_cycles": 3, "n_pistons": 5}, 7, {"truncated"}),
        (
            "butterfly/knights_archers_zombies",
            {"max_cycles": 200, "spawn_delay": 2, "max_zombies": 20},
            210,
            {"death", "terminated"},
        ),
        ("sisl/pursuit", {"max_cycles": 4}, 9, {"truncated"}),
        ("sisl/multiwalker", {"max_cycles": 150}, 155, {"terminated"}),
        ("classic/rps", {"max_cycles": 4}, 9, {"truncated"}),
    ],
)
def test_pettingzoos_own_games_equal_direct_play(name, kwargs, n_steps, ends):
    for module in ("pymunk", "Box2D"):
        need(module)

    def build():
        return pettingzoo.make("parallel", name, **kwargs)

    def player():
        return direct.Parallel(build(), has_state=name != "classic/rps")

    spec, finals = compare(f"pettingzoo/{name}", player, n_steps, env_kwargs=kwargs)
    assert endings(finals) >= ends
    assert spec.episode_limit == kwargs["max_cycles"]
    compare_adapted(build, player, 5)


@pytest.mark.heavy
def test_multiwalker_has_a_state_after_a_walker_is_removed():
    need("Box2D")
    kwargs = {"terminate_on_fall": False, "max_cycles": 150}

    def player():
        game = pettingzoo.make("parallel", "sisl/multiwalker", **kwargs)
        own_state, world = game.state, game.unwrapped.env

        def state():
            fallen = [walker for walker in world.walkers if walker.hull is None]
            with ExitStack() as stack:
                for walker in fallen:
                    stack.enter_context(patch.object(walker, "get_observation", lambda: [0] * 24))
                return own_state()

        game.state = state
        return direct.Parallel(game)

    _, finals = compare(
        "pettingzoo/sisl/multiwalker", player, 155, backends=["serial"], env_kwargs=kwargs
    )
    assert "death" in endings(finals)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("robot", "split", "end"), [("Hopper", "3x1", "terminated"), ("Humanoid", "9|8", "terminated")]
)
def test_mamujoco_equals_direct_play(robot, split, end):
    need("gymnasium_robotics")

    def build():
        from gymnasium_robotics import mamujoco_v1

        return mamujoco_v1.parallel_env(robot, split)

    spec, finals = compare(build, lambda: direct.Parallel(build()), 70)
    assert (endings(finals), spec.episode_limit, spec.shared_reward) == ({end}, 1000, True)
    compare_adapted(build, lambda: direct.Parallel(build()), 5)
    for shared, times in ((None, 1), (False, spec.n_agents)):
        with me.adapt(build(), shared_reward=shared) as env:
            env.reset(seed=0)
            step = env.step(np.zeros((spec.n_agents, *spec.action_shape)))
            assert step.team_reward == pytest.approx(times * step.reward[0])


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "kwargs", "n_steps", "ends"),
    [
        ("battle_v4", {"map_size": 12, "max_cycles": 6}, 14, {"truncated"}),
        ("combined_arms_v6", {"map_size": 16, "max_cycles": 30}, 32, {"death", "truncated"}),
        ("tiger_deer_v4", {"map_size": 12, "max_cycles": 120}, 125, {"terminated"}),
    ],
)
def test_magent2_equals_direct_play(name, kwargs, n_steps, ends):
    need("magent2")

    def build():
        return importlib.import_module(f"magent2.environments.{name}").parallel_env(**kwargs)

    spec, finals = compare(build, lambda: direct.Parallel(build()), n_steps)
    assert endings(finals) >= ends
    assert spec.episode_limit == kwargs["max_cycles"]
    compare_adapted(build, lambda: direct.Parallel(build()), 1)
