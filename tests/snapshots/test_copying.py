"""The default snapshot copies a simulator faithfully, or says that it cannot."""

import ctypes
import logging
import multiprocessing
import random
import socket
import subprocess
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils import EzPickle

import marl_envs as me
from marl_envs.testing import FakeSMAC
from tests.snapshots.replaying import assert_replays, go_on
from tests.steps import assert_same_play, play

UNSET = object()


class Fake(gymnasium.Env):
    """Observes what ``tick`` gives. ``furnish`` sets it up."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def __init__(self, furnish):
        furnish(self)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.array([self.tick()], np.float32), 0.0, False, False, {}


class Counter:
    count = 0

    def tick(self):
        self.count += 1
        return self.count


SHARED = Counter()


class Rebuilt(Counter, EzPickle):
    pass


class Forgetful(Counter):
    def __getstate__(self):
        return {}


def holds_ezpickle(fake):
    fake.tick = Rebuilt().tick


def drops_state_when_pickled(fake):
    fake.tick = Forgetful().tick


def closes_over_itself(fake):
    fake.counter = Counter()
    fake.tick = lambda: fake.counter.tick()


def closes_over_a_variable(fake):
    count = 0

    def tick():
        nonlocal count
        count += 1
        return count

    fake.tick = tick


def binds_a_default(fake):
    counter = Counter()
    fake.tick = lambda counter=counter: counter.tick()


def holds_views(fake):
    fake.grid = np.zeros((3, 4), order="F")
    fake.column = fake.grid[::-1, 2]
    fake.tick = lambda: np.add(fake.column, 1, out=fake.column)[0] + fake.grid.sum()


def adds_attributes(fake):
    fake.tick = lambda: setattr(fake, f"mark_{len(vars(fake))}", 1) or len(vars(fake))


def is_marked(fake):
    return fake.phase is UNSET and fake.turn is SHARED


def compares_with_a_marker(fake):
    fake.phase, fake.turn, fake.log = UNSET, SHARED, logging.getLogger("fake")
    fake.tick = lambda: is_marked(fake) * fake.turn.tick()


def draws_from_every_generator(fake):
    sources = [np.random.rand, random.random, random.Random().random]
    fake.tick = lambda: sum(draw() for draw in sources) + fake.np_random.random()


@pytest.mark.parametrize(
    "furnish",
    [
        holds_ezpickle,
        drops_state_when_pickled,
        closes_over_itself,
        closes_over_a_variable,
        binds_a_default,
        holds_views,
        adds_attributes,
        compares_with_a_marker,
        draws_from_every_generator,
    ],
)
def test_state_that_a_deep_copy_would_lose_is_kept(furnish):
    assert_replays(lambda: me.make(lambda: gymnasium.wrappers.TimeLimit(Fake(furnish), 6)), 10)


def test_the_adapters_own_count_of_steps_is_restored():
    with me.adapt(FakeSMAC(episode_limit=3)) as env:
        env.reset(seed=0), env.step([1, 1, 1])
        snapshot = env.snapshot()
        env.reset(), env.restore(snapshot), env.step([1, 1, 1])
        assert env.step([1, 1, 1]).team_truncated


def test_a_simulator_that_the_user_holds_is_the_one_restored():
    simulator = gymnasium.make("CartPole-v1")
    inner = simulator.unwrapped
    with me.adapt(simulator) as env:
        first = env.reset(seed=0)
        snapshot = env.snapshot()
        env.step([0]), env.restore(snapshot)
        assert env.simulator.unwrapped is inner
        np.testing.assert_allclose(inner.state, first.obs[0], rtol=1e-6)


def test_a_local_class_is_left_as_it_is_and_travels_to_workers():
    class Local(Counter):
        version = 1

    def factory():
        return Fake(lambda fake: setattr(fake, "tick", Local().tick))

    with me.make(factory) as env, me.make_vec(factory, 2, backend="process", n_workers=1) as envs:
        play(env, 3)
        snapshot, Local.version = env.snapshot(), 2
        env.restore(snapshot), envs.restore(snapshot)
        assert envs.step([[0], [0]]).obs.ravel().tolist() == [4, 4]
    assert Local.version == 2


class Releases:
    def __del__(self):
        pass


HANDLES = {
    "lock": lambda stack: threading.Lock(),
    "Thread": lambda stack: threading.Thread(),
    "socket": lambda stack: stack.enter_context(socket.socket()),
    "Popen": lambda stack: stack.enter_context(subprocess.Popen(["true"])),
    "Connection": lambda stack: stack.enter_context(multiprocessing.Pipe()[0]),
    "TextIOWrapper": lambda stack: stack.enter_context(open(__file__)),  # noqa: SIM115
    "c_void_p": lambda stack: ctypes.c_void_p(),
    "generator": lambda stack: (n for n in range(3)),
    "Releases": lambda stack: Releases(),
}


@pytest.mark.parametrize("name", HANDLES)
def test_a_simulator_with_a_handle_says_that_it_cannot_and_plays_on(name):
    with ExitStack() as stack:
        simulator = Fake(holds_ezpickle)
        simulator.deep = [SimpleNamespace(handle=HANDLES[name](stack))]
        env = stack.enter_context(me.adapt(simulator))
        play(env, 2)
        with pytest.raises(NotImplementedError, match=f"Fake cannot take snapshots.*{name}"):
            env.snapshot()
        assert env.step([0]).obs.item() == 3


def test_another_simulator_behind_the_same_wrappers_is_refused():
    with me.make("gym/MountainCar-v0") as env, me.make("gym/MountainCarContinuous-v0") as other:
        env.reset(), other.reset()
        with pytest.raises(ValueError, match="cannot be restored into"):
            other.restore(env.snapshot())


@pytest.mark.parametrize(
    "source",
    [
        "gym/CartPole-v1",
        "gym/Blackjack-v1",
        "gym/lbforaging:Foraging-8x8-2p-2f-coop-v3",
        "gym/rware:rware-tiny-2ag-v2",
        "mpe2/simple_world_comm",
        "pettingzoo/classic/tictactoe",
    ],
)
def test_real_simulators_replay(source):
    assert_replays(lambda: me.make(source))


def test_a_snapshot_goes_into_an_environment_that_renders():
    options = {"render_mode": "rgb_array"}
    with me.make("mpe2/simple_tag") as env, me.make("mpe2/simple_tag", env_kwargs=options) as shown:
        expected = go_on(shown, play(shown, 4)[-1], 2)
        picture = shown.render()
        play(env, 4), play(shown, 1, seed=5)
        assert_same_play(go_on(shown, shown.restore(env.snapshot()), 2), expected)
        np.testing.assert_array_equal(shown.render(), picture)
