"""PettingZoo's parallel environments, and the ids of PettingZoo's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from marl_envs import Adapter, Family, Options, Row, Spec
from marl_envs.adapting.attributes import get_attribute, layers
from marl_envs.families import match_name
from marl_envs.spec import widest_box

if TYPE_CHECKING:
    from typing_extensions import Unpack


class PettingZooAdapter(Adapter):
    """Adapts a PettingZoo parallel environment, with a slot for each of its ``possible_agents``."""

    def __init__(self, simulator: Any, **options: Unpack[Options]) -> None:
        super().__init__(simulator, describe(simulator), **options)
        self._names = list(simulator.possible_agents)
        self._slots = {name: slot for slot, name in enumerate(self._names)}
        self._in_order: Callable[[Any], Any] = itemgetter(*self._names)
        if len(self._names) == 1:
            self._in_order = lambda values: (values[self._names[0]],)
        self._had_infos = False
        self._no_infos: dict[Any, Any] = {name: {} for name in self._names}

    def begin(self, row: Row, seed: int | None, options: dict[str, Any] | None) -> None:
        """Reset the simulator."""
        observations, infos = self.simulator.reset(seed=seed, options=options)
        playing = set(self.simulator.agents)
        for slot, name in enumerate(self._names):
            if name in playing:
                row.write_agent_obs(slot, observations[name])
            else:
                row.hold_back(slot)
        self._write_infos(row, infos)
        if row.wants_state:
            row.write_state(self.simulator.state())

    def advance(self, row: Row, actions: list[Any]) -> None:
        """Step the simulator."""
        simulator, names = self.simulator, self._names
        by_name = dict(zip(names, actions, strict=True))
        for slot in row.absent:
            del by_name[names[slot]]
        observations, rewards, terminations, truncations, infos = simulator.step(by_name)
        if (
            row.absent
            or not len(names) == len(observations) == len(rewards) == len(simulator.agents)
            or any(terminations.values())
            or any(truncations.values())
        ):
            self._write_changing_team(row, observations, rewards, terminations, truncations)
        else:
            row.write_obs(self._in_order(observations))
            row.write_reward(self._in_order(rewards))
        if self._had_infos or infos != self._no_infos:
            self._write_infos(row, infos)
        if row.wants_state:
            write_state(row, simulator)

    def _write_changing_team(self, row: Row, *results: Mapping[Any, Any]) -> None:
        observations, rewards, terminations, truncations = results
        playing = set(self.simulator.agents)
        for slot, name in enumerate(self._names):
            terminated, truncated = terminations.get(name), truncations.get(name)
            if slot in row.absent:
                if name not in playing or terminated or truncated:
                    continue
                row.join(slot)
            if name in observations:
                row.write_agent_obs(slot, observations[name])
            if terminated or truncated or name not in playing:
                row.leave(slot, truncated=bool(truncated and not terminated))
        # A reward that was declared shared goes to the dead as well.
        default = next(iter(rewards.values()), 0) if self.spec.shared_reward else 0
        row.write_reward([rewards.get(name, default) for name in self._names])
        if len(row.absent | row.leaving) == len(self._names):
            row.end()

    def _write_infos(self, row: Row, infos: Mapping[Any, Any]) -> None:
        self._had_infos = any(not isinstance(info, dict) or info for info in infos.values())
        if self._had_infos:
            row.write_info(infos)
        for name, slot in self._slots.items():
            if slot not in row.absent and name in infos:
                row.write_mask_from_info(slot, infos[name] or {})


def describe(simulator: Any) -> Spec:
    """Give the spec of a PettingZoo environment, parallel or turn-based."""
    names = list(simulator.possible_agents)
    return Spec(
        agent_names=names,
        observation_spaces=[simulator.observation_space(name) for name in names],
        action_spaces=[simulator.action_space(name) for name in names],
        state_space=_state_space(simulator),
        episode_limit=_episode_limit(simulator),
    )


def write_state(row: Row, simulator: Any) -> None:
    """Write a PettingZoo environment's state after a step."""
    try:
        state = simulator.state()
    except Exception:
        if not row.done:  # Some have none after the last step; the one before it stays.
            raise
    else:
        row.write_state(state)


def _state_space(simulator: Any) -> Any:
    # mpe2's state is its observations joined, which it would compute a second time.
    if _is_plain_mpe2(simulator):
        return "obs"
    try:
        if (declared := get_attribute(simulator, "state_space")) is not None:
            return declared
    except AttributeError:
        pass
    try:
        state = simulator.state()
    except NotImplementedError:
        return "obs"
    except Exception:  # It has no state_space, and no state until it is reset.
        if not callable(getattr(simulator, "state", None)):
            return "obs"
        simulator.reset()
        try:
            state = simulator.state()
        except NotImplementedError:
            return "obs"
    return widest_box(np.shape(state), np.asarray(state).dtype)


def _is_plain_mpe2(simulator: Any) -> bool:
    *wrappers, inner = layers(simulator)
    return getattr(getattr(inner, "state", None), "__module__", "").startswith("mpe2.") and all(
        type(wrapper).__module__.startswith("pettingzoo.utils.") for wrapper in wrappers
    )


def _episode_limit(simulator: Any) -> int | None:
    try:
        limit = get_attribute(simulator, "max_cycles")
    except AttributeError:
        return None
    return int(limit) if limit and np.isfinite(limit) else None


def _names() -> list[str]:
    import pettingzoo

    entries = pettingzoo.parallel_registry.items()
    return [name for name, entry in entries if str(entry.entry_point).startswith("pettingzoo.")]


def _make(name: str, /, **kwargs: Any) -> Any:
    import pettingzoo

    return pettingzoo.make("parallel", name, **kwargs)


def _recognizes(simulator: Any) -> bool:
    members = ("possible_agents", "observation_space", "action_space", "reset", "step")
    return (
        not isinstance(simulator, type)
        and all(hasattr(simulator, name) for name in members)
        and callable(simulator.action_space)
        and not hasattr(simulator, "agent_iter")
    )


FAMILY = Family(
    names=_names,
    find=lambda name: partial(_make, match_name("pettingzoo", name, _names())),
    recognizes=_recognizes,
    adapter=PettingZooAdapter,
    interface="PettingZoo's possible_agents, observation_space(agent) and action_space(agent)",
    priority=20,
)
