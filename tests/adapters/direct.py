"""Bare simulators, stepped through their own interfaces. Nothing here uses marl_envs.

Each class tells what its simulator gave as a `Report`, by agent name.
"""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Report:
    obs: dict
    reward: dict = field(default_factory=dict)
    terminated: set = field(default_factory=set)
    truncated: set = field(default_factory=set)
    masks: dict = field(default_factory=dict)
    info: dict = field(default_factory=dict)
    mover: object = None
    """In a turn-based game, whose move it is."""


def _true(flags):
    return {name for name, flag in flags.items() if flag}


class Parallel:
    """A PettingZoo parallel environment. ``has_state`` says whether its ``state()`` works."""

    turn_based = False

    def __init__(self, simulator, *, has_state=True):
        self.simulator, self.has_state = simulator, has_state
        self.names = list(simulator.possible_agents)
        self.observation_spaces = [simulator.observation_space(name) for name in self.names]
        self.action_spaces = [simulator.action_space(name) for name in self.names]

    def state(self):
        return self.simulator.state()

    def reset(self, seed):
        obs, infos = self.simulator.reset(seed=seed)
        return self._report(obs, infos)

    def step(self, actions):
        obs, reward, terminated, truncated, infos = self.simulator.step(actions)
        return self._report(obs, infos, reward, _true(terminated), _true(truncated))

    def _report(self, obs, infos, *outcome):
        obs, masks = dict(obs), {}
        for name, own in obs.items():
            if isinstance(own, dict) and "action_mask" in own:
                obs[name], masks[name] = own["observation"], own["action_mask"]
            elif "action_mask" in infos.get(name, ()):
                masks[name] = infos[name]["action_mask"]
        return Report(obs, *outcome, masks=masks, info=dict(infos) if any(infos.values()) else {})


class TurnBased(Parallel):
    turn_based = True

    def reset(self, seed):
        self.simulator.reset(seed=seed)
        return self._look({})

    def step(self, actions):
        self.simulator.step(actions[self.simulator.agent_selection])
        return self._look(dict(self.simulator.rewards))

    def _look(self, reward):
        game = self.simulator
        terminated, truncated = _true(game.terminations), _true(game.truncations)
        over, infos = terminated | truncated, dict(game.infos)
        obs = {name: game.observe(name) for name in game.agents if name in over}
        while game.agent_selection in over and not over.issuperset(game.agents):
            game.step(None)
        obs |= {name: game.observe(name) for name in game.agents if name not in over}
        report = self._report(obs, infos, reward, terminated, truncated)
        report.mover = game.agent_selection
        return report


class Gymnasium:
    """A Gymnasium environment; ``team`` says that its Tuples have an entry for each agent.

    ``timed_out(simulator, n_steps)`` tells whether a termination is really a time limit.
    """

    turn_based = has_state = False

    def __init__(self, simulator, *, team=False, timed_out=lambda simulator, n_steps: False):
        self.simulator, self.team, self.timed_out = simulator, team, timed_out
        self.observation_spaces = self._each(simulator.observation_space)
        self.action_spaces = self._each(simulator.action_space)
        self.names = [f"agent_{index}" for index in range(len(self.action_spaces))]

    def reset(self, seed):
        self.n_steps = 0
        return self._report(*self._reset(seed))

    def step(self, actions):
        self.n_steps += 1
        given = [actions[name] for name in self.names]
        obs, reward, terminated, truncated, info = self._step(given if self.team else given[0])
        if terminated and self.timed_out(self.simulator, self.n_steps):
            terminated, truncated = False, True
        report = self._report(obs, info)
        report.reward = dict(zip(self.names, np.ravel(reward), strict=True))
        report.terminated = set(self.names if terminated else ())
        report.truncated = set(self.names if truncated else ())
        return report

    def _reset(self, seed):
        return self.simulator.reset(seed=seed)

    def _step(self, action):
        return self.simulator.step(action)

    def _each(self, value):
        return list(value) if self.team else [value]

    def _report(self, obs, info):
        report = Report(dict(zip(self.names, self._each(obs), strict=True)), info=info)
        if "action_mask" in info:
            report.masks["agent_0"] = info["action_mask"]
        if "valid_actions" in info:
            actions = np.arange(self.action_spaces[0].n)
            report.masks["agent_0"] = np.isin(actions, info["valid_actions"])
        return report


class OldGym(Gymnasium):
    """Four-value steps. With ``one_hot``, discrete actions go in as the first MPE takes them."""

    def __init__(self, simulator, *, one_hot=False, **kwargs):
        super().__init__(simulator, **kwargs)
        self.one_hot = one_hot

    def _reset(self, seed):
        if seed is not None and hasattr(self.simulator, "seed"):
            self.simulator.seed(seed)
        return self.simulator.reset(), {}

    def _step(self, action):
        if self.one_hot:
            action = [
                np.concatenate(
                    [np.eye(n)[i] for n, i in zip(heads(space), np.ravel(own), strict=True)]
                )
                for space, own in zip(self.action_spaces, action, strict=True)
            ]
        obs, reward, done, info = self.simulator.step(action)
        cut = info.get("TimeLimit.truncated", False)
        return obs, reward, np.all(done) and not cut, cut, info


def heads(space):
    """The number of choices in each discrete head of a space; none for a Box."""
    if type(space).__name__ == "MultiDiscrete":
        return list(space.nvec if hasattr(space, "nvec") else space.high - space.low + 1)
    return [space.n] if type(space).__name__ == "Discrete" else []
