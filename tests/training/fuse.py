"""A fake game whose every value can be worked out by hand."""

import numpy as np
from gymnasium import spaces

import marl_envs as me


class Fuse(me.Adapter):
    """Two agents see the time plus one, and the team gets 1 a step until the fuse burns down."""

    def __init__(self, length, limit=None, fails_at=None):
        spec = me.Spec(
            agent_names=["a", "b"],
            observation_spaces=[spaces.Box(0, 100, (1,))] * 2,
            action_spaces=[spaces.Discrete(3)] * 2,
            episode_limit=limit,
            shared_reward=True,
        )
        self.length, self.fails_at = length, fails_at
        super().__init__(Counters(), spec)

    def begin(self, row, seed, options):
        self.simulator.time, self.simulator.options = 0, options
        row.write_obs(np.ones((2, 1), np.float32))

    def advance(self, row, actions):
        self.simulator.n_steps += 1
        time = self.simulator.time = self.simulator.time + 1
        if time == self.fails_at:
            row.abort()
            return
        row.write_obs(np.full((2, 1), time + 1, np.float32))
        row.write_reward(1.0)
        row.write_info({"time": time})
        if time in (self.length, self.spec.episode_limit):
            row.end(truncated=time != self.length)


class Counters:
    n_steps = 0
