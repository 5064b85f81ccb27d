"""A fake with PettingZoo's parallel interface, which reuses its arrays and its infos."""

import numpy as np
from gymnasium import spaces


class ParallelFake:
    """Agents a and b see the time and get +1 and -1. `values` replaces what a step shows them."""

    possible_agents = ("a", "b")

    def __init__(self, ends=(), limit=100, observed=None, acted=None, values=()):
        self.ends, self.limit, self.values = dict(ends), limit, dict(values)
        self.observation_space = (observed or dict.fromkeys("ab", spaces.Box(0, 100, (4,)))).get
        self.action_space = (acted or dict.fromkeys("ab", spaces.Discrete(3))).get
        self.obs = {name: np.zeros_like(self.observation_space(name).low) for name in "ab"}
        self.infos = {name: {"t": [0]} for name in "ab"}
        self.n_resets = 0

    def reset(self, seed=None, options=None):
        self.n_resets += 1
        self.agents, self.t = list(self.possible_agents), 0
        return self._show(), self.infos

    def step(self, actions):
        assert list(actions) == self.agents
        self.t += 1
        obs = self._show() | self.values
        rewards = {name: 1.0 if name == "a" else -1.0 for name in self.agents}
        terminations = {name: self.ends.get(name) == self.t for name in self.agents}
        truncations = dict.fromkeys(self.agents, self.t == self.limit)
        self.agents = [n for n in self.agents if not (terminations[n] or truncations[n])]
        return obs, rewards, terminations, truncations, self.infos

    def _show(self):
        for name in self.agents:
            self.obs[name][:] = self.infos[name]["t"][0] = self.t
        return {name: self.obs[name] for name in self.agents}
