"""A generated game behind the interfaces of outside simulators."""

import gymnasium
import numpy as np
from gymnasium import spaces

from marl_envs.testing.generated import Game


class ParallelGame:
    """PettingZoo's parallel interface, with each mask inside its agent's observation."""

    def __init__(self, blueprint):
        self.game, self.rules = Game(blueprint), blueprint.spec
        self.possible_agents = list(self.rules.agent_names)
        self.state_space = self.rules.state_space
        self.max_cycles = self.rules.episode_limit
        self.mask_sizes = [len(mask) for mask in self._first_masks(blueprint)]

    def observation_space(self, name):
        agent = self.possible_agents.index(name)
        own = self.rules.observation_spaces[agent]
        if not self.mask_sizes:
            return own
        return spaces.Dict(observation=own, action_mask=spaces.MultiBinary(self.mask_sizes[agent]))

    def action_space(self, name):
        return self.rules.action_spaces[self.possible_agents.index(name)]

    def state(self):
        return self.moment.state

    def reset(self, seed=None, options=None):
        self.moment = self.game.reset(seed, options)
        return self._observe(), self._by_name(lambda agent: {})

    def step(self, actions):
        assert set(actions) == set(self.agents), "an action for an agent that is not in the game"
        slots = {self.possible_agents.index(name): action for name, action in actions.items()}
        self.moment = moment = self.game.step(slots)
        return (
            self._observe(),
            self._by_name(lambda agent: moment.reward[agent]),
            self._by_name(lambda agent: moment.left.get(agent) is False),
            self._by_name(lambda agent: moment.left.get(agent) is True),
            self._by_name(lambda agent: {}),
        )

    def _first_masks(self, blueprint):
        everyone = type(blueprint)(blueprint.spec, masks=blueprint.masks)
        return Game(everyone).reset(0).masks.values()

    def _by_name(self, value):
        # Backwards, because nothing promises the order of a dict.
        return {self.possible_agents[agent]: value(agent) for agent in reversed(self.moment.obs)}

    def _observe(self):
        self.agents = [self.possible_agents[agent] for agent in self.game.playing]
        obs, masks = self.moment.obs, self.moment.masks
        if not self.mask_sizes:
            return self._by_name(obs.get)
        return self._by_name(lambda agent: {"observation": obs[agent], "action_mask": masks[agent]})


class TupleGame(gymnasium.Env):
    """Gymnasium's interface, with an entry for each agent. The dead show stale observations."""

    def __init__(self, blueprint):
        self.game = Game(blueprint)
        self.observation_space = spaces.Tuple(blueprint.spec.observation_spaces)
        self.action_space = spaces.Tuple(blueprint.spec.action_spaces)
        self.agents = range(blueprint.spec.n_agents)
        self.obs, self.info = {}, {}

    def reset(self, seed=None, options=None):
        return self._observe(self.game.reset(seed, options))

    def step(self, action):
        assert action in self.action_space, "an agent that is not acting needs a legal no-op"
        moment = self.game.step(dict(enumerate(action)))
        obs, info = self._observe(moment)
        terminated = np.array([moment.left.get(agent) is False for agent in self.agents])
        truncated = [moment.left.get(agent) is True for agent in self.agents]
        return obs, moment.reward, terminated, truncated, info

    def _observe(self, moment):
        self.obs |= moment.obs
        self.info.clear()
        self.info |= moment.info
        return tuple(self.obs[agent] for agent in self.agents), self.info
