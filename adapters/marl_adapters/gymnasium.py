"""Gymnasium environments, with one player or with a Tuple of them."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium import spaces

from marl_envs import Adapter, Family, Options, Row, Spec
from marl_envs.adapting.attributes import comes_from, get_attribute, layers
from marl_envs.families import match_name, require

if TYPE_CHECKING:
    from typing_extensions import Unpack


class GymnasiumAdapter(Adapter):
    """Adapts a Gymnasium environment.

    One whose observation and action spaces are Tuples of the same length has an agent for each
    entry, unless ``multi_agent=False``; any other has one agent. Rewards and end flags may be one
    value for all, or one for each agent.
    """

    def __init__(
        self, simulator: Any, *, multi_agent: bool | None = None, **options: Unpack[Options]
    ) -> None:
        observed, acted = simulator.observation_space, simulator.action_space
        if multi_agent is None:
            tuples = isinstance(observed, spaces.Tuple) and isinstance(acted, spaces.Tuple)
            multi_agent = tuples and len(observed) == len(acted)
        self._multi_agent = multi_agent
        observed, acted = (list(observed), list(acted)) if multi_agent else ([observed], [acted])
        spec = Spec(
            agent_names=[f"agent_{agent}" for agent in range(len(acted))],
            observation_spaces=observed,
            action_spaces=acted,
            episode_limit=find_episode_limit(simulator),
        )
        super().__init__(simulator, spec, **options)

    def begin(self, row: Row, seed: int | None, options: dict[str, Any] | None) -> None:
        """Reset the simulator."""
        self._observe(row, *self.simulator.reset(seed=seed, options=options))

    def advance(self, row: Row, actions: list[Any]) -> None:
        """Step the simulator."""
        action = tuple(actions) if self._multi_agent else actions[0]
        obs, reward, terminated, truncated, info = self.simulator.step(action)
        self._observe(row, obs, info)
        row.write_reward(reward)
        if hasattr(terminated, "__len__") or hasattr(truncated, "__len__"):
            self._end_agents(row, terminated, truncated)
        elif terminated or truncated:
            row.end(truncated=not terminated or _hides_time_limit(self.simulator))

    def _observe(self, row: Row, obs: Any, info: dict[str, Any]) -> None:
        row.write_obs(obs if self._multi_agent else [obs])
        row.write_info(info)
        if not self._multi_agent:
            row.write_mask_from_info(0, info)
        elif "action_mask" in info and self.spec.n_actions:
            row.write_masks(info["action_mask"])

    def _end_agents(self, row: Row, *flags: Any) -> None:
        terminated, truncated = (np.broadcast_to(own, self.spec.n_agents) for own in flags)
        ended = np.logical_or(terminated, truncated)
        for agent in np.flatnonzero(ended).tolist():
            row.leave(agent, truncated=not terminated[agent])
        if len(row.absent | row.leaving) == len(ended):
            row.end()


def find_episode_limit(simulator: Any) -> int | None:
    """Give the number of steps after which a Gymnasium environment ends, if it declares one."""
    # Gymnasium's TimeLimit and lbforaging use the same attribute.
    limits = [getattr(x, "__dict__", {}).get("_max_episode_steps") for x in layers(simulator)]
    if comes_from(simulator, "rware"):
        limits.append(get_attribute(simulator, "max_steps"))
    return min((int(limit) for limit in limits if limit), default=None)


def _hides_time_limit(simulator: Any) -> bool:
    """Tell whether a termination that was just reported is really a time limit."""
    if comes_from(simulator, "lbforaging"):
        return bool(get_attribute(simulator, "field").any())  # There is food left.
    return comes_from(simulator, "rware")  # A warehouse has no other end.


def _find(name: str) -> Callable[..., Any]:
    module, _, bare = name.rpartition(":")
    if module:
        package = module.partition(".")[0]
        require(package, f"pip install {package.replace('_', '-')}")
        importlib.import_module(module)
    prefix = f"{module}:" if module else ""
    known = [prefix + registered for registered in gymnasium.registry]
    return partial(_make, match_name("gym", prefix + bare, known))


def _make(name: str, /, **kwargs: Any) -> Any:
    # Gymnasium's checker knows only single players; the row checks every step in any case.
    return gymnasium.make(name, **{"disable_env_checker": True, **kwargs})


FAMILY = Family(
    names=lambda: list(gymnasium.registry),
    find=_find,
    recognizes=lambda simulator: (
        isinstance(simulator, gymnasium.Env)
        and isinstance(getattr(simulator, "action_space", None), spaces.Space)
    ),
    adapter=GymnasiumAdapter,
    interface="a gymnasium.Env",
    priority=10,
)
