"""A sound PettingZoo-style game, and one that is broken in each way that check_env knows."""

import os

import numpy as np
from gymnasium import spaces


class Sound:
    """Two walkers, whose episode ends at random or is truncated after six steps."""

    possible_agents = ("left", "right")
    max_cycles = 6
    state_space = spaces.Box(-10, 10, (2,))

    def __init__(self, stride=0.5):
        self.stride = stride
        self.rng = np.random.default_rng()
        self.places = np.zeros(2, np.float32)

    def observation_space(self, agent):
        return spaces.Box(-10, 10, (4,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def state(self):
        return self.places

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.reseed(seed)
        self.agents, self.elapsed = list(self.possible_agents), 0
        self.places[:] = self.rng.random(2)
        return self.each(self.observe), self.each(self.describe)

    def step(self, actions):
        self.elapsed += 1
        self.places += [self.stride * (actions[agent] - 1) for agent in self.agents]
        terminated, truncated = self.ending()
        parts = self.observe, self.pay, lambda _: terminated, lambda _: truncated, self.describe
        results = tuple(map(self.each, parts))
        self.agents = [] if terminated or truncated else self.agents
        return results

    def each(self, value):
        return {agent: value(agent) for agent in self.possible_agents}

    def reseed(self, seed):
        self.rng = np.random.default_rng(seed)

    def observe(self, agent):
        return np.float32([*self.places, self.elapsed, agent == "left"])

    def pay(self, agent):
        return 1.0

    def describe(self, agent):
        return {"action_mask": [1, self.elapsed % 2, 1]}

    def ending(self):
        return self.elapsed < 6 and self.rng.random() < 0.1, self.elapsed == 6


class Narrow(Sound):
    def observe(self, agent):
        return super().observe(agent)[: 1 if (self.elapsed, agent) == (3, "right") else 4]


class WideState(Sound):
    def state(self):
        return np.zeros(5, np.float32)


class Doubles(Sound):
    def observe(self, agent):
        return super().observe(agent).astype(np.float64)


class DoubleState(Sound):
    def state(self):
        return self.places.astype(np.float64)


class FractionalPixels(Sound):
    def observation_space(self, agent):
        return spaces.Box(0, 255, (4,), np.uint8)


class NaNObservation(Sound):
    def observe(self, agent):
        return super().observe(agent) * np.float32([1, 1, np.nan if self.elapsed == 4 else 1, 1])


class NaNState(Sound):
    def state(self):
        return self.places * np.float32(np.nan if self.elapsed == 2 else 1)


class NaNReward(Sound):
    def pay(self, agent):
        return np.nan if agent == "right" else 0.0


class InfiniteReward(Sound):
    def pay(self, agent):
        return -np.inf


class InfiniteObservation(Sound):
    def observation_space(self, agent):
        return spaces.Box(-np.inf, np.inf, (4,))

    def observe(self, agent):
        return super().observe(agent) + np.float32([0, 0, 0, np.inf])


class OutOfBounds(Sound):
    def observe(self, agent):
        return super().observe(agent) * 3


class EmptyMask(Sound):
    def describe(self, agent):
        return {"action_mask": [int((self.elapsed, agent) != (2, "right"))] * 3}


class EmptyHead(Sound):
    def action_space(self, agent):
        return spaces.Dict(move=spaces.Discrete(3), say=spaces.Discrete(2))

    def step(self, actions):
        return super().step({agent: action["move"] for agent, action in actions.items()})

    def describe(self, agent):
        return {
            "action_mask": {"move": [1, 1, 1], "say": [(self.elapsed, agent) != (3, "left"), 0]}
        }


class EmptyLastMask(Sound):
    """Not broken: nobody acts after the end."""

    def describe(self, agent):
        return {"action_mask": [int(self.elapsed < 6)] * 3}


class IgnoresSeed(Sound):
    def reseed(self, seed):
        pass


class SeedsItself(IgnoresSeed):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(42)


class AlwaysOneSeed(Sound):
    def reseed(self, seed):
        super().reseed(42)


class NoisySteps(Sound):
    def pay(self, agent):
        return float(os.urandom(1)[0])


class Remembers(Sound):
    n_steps = 0

    def pay(self, agent):
        self.n_steps += 1
        return self.n_steps


class SharesPlaces(Sound):
    common = np.zeros(2, np.float32)

    def __init__(self):
        super().__init__()
        self.places = self.common


class SharesGenerator(Sound):
    def __init__(self):
        self.stride, self.places = 0.5, np.zeros(2, np.float32)

    def reseed(self, seed):
        SharesGenerator.rng = np.random.default_rng(seed)


class UsesGlobalGenerator(Sound):
    """Not broken: each environment has a global generator of its own."""

    def reseed(self, seed):
        self.rng = np.random


class TerminatesAtLimit(Sound):
    def ending(self):
        return any(super().ending()), False


class TerminatesAtUnstatedLimit(TerminatesAtLimit):
    max_cycles = None


class Overruns(Sound):
    max_cycles = 5


class Endless(Sound):
    max_cycles = None

    def ending(self):
        return False, False

    def observe(self, agent):
        return self.rng.random(4, np.float32)

    def state(self):
        return self.rng.random(2, np.float32)


class Crashes(Sound):
    def pay(self, agent):
        return 1 / (3 - self.elapsed)
