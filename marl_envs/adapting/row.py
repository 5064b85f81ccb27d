"""One environment's row of a batch, as an adapter fills it."""

import struct
from collections.abc import Mapping, Sequence
from itertools import starmap
from operator import attrgetter
from typing import Any

import numpy as np

from marl_envs.arrays import PLAIN, Array, leaves
from marl_envs.copying import copy_value
from marl_envs.spaces.actions import join_heads
from marl_envs.spaces.casting import fit
from marl_envs.spaces.observations import MASK_KEY
from marl_envs.spec import Spec
from marl_envs.vector.buffers import Buffers

_FLOAT32 = np.dtype(np.float32)
_shape_and_dtype = attrgetter("shape", "dtype")
_NUMBERS = (float, int, np.generic)


class Row:
    """Where an adapter reports what its simulator gave.

    The row checks shapes and dtypes, pads, and keeps the contract's rules for agents that come and
    go. An episode begins with every agent alive and every action legal. Observations and masks
    stay until they are written again; rewards and the info begin each step empty.
    """

    def __init__(self, spec: Spec, buffers: Buffers, index: int, shared: bool | None) -> None:
        self.done = False
        """The episode has ended."""
        self.info: Any = None
        self.absent: set[int] = set()
        """The agents that left on an earlier step, or have yet to arrive."""
        self.leaving: set[int] = set()
        """The agents that leave on this step."""
        self.n_empty_masks = 0
        """How often an acting agent had no legal action, and was given action 0."""
        self._masked = False
        self._masked_by_info: set[int] = set()

        self._spec, self._buffers, self._index = spec, buffers, index
        self._observations, self._actions = spec.obs_layout, spec.action_layout
        self._obs = {key: array[index] for key, array in leaves(buffers.obs).items()}
        self._state = {key: array[index, ...] for key, array in leaves(buffers.state).items()}
        self._alive, self._acting = buffers.alive[index], buffers.acting[index]
        self._reward = buffers.reward[index]
        self._masks: Any = buffers.avail_actions[index] if spec.n_actions else None
        self._shared_override = shared
        self.wants_state = bool(self._state)
        """Whether `write_state` keeps anything, so that a costly state can be skipped."""

        # Whole teams of equal agents are written at once, through struct where it beats NumPy.
        agents = self._observations.agents
        equal = not self._observations.padded and all(
            PLAIN in own and not own[PLAIN].source.path and not own[PLAIN].one_hot for own in agents
        )
        equal = equal and len({own[PLAIN].dtype for own in agents}) == 1
        self._equal_obs = self._obs[PLAIN] if equal else None
        if equal:
            team = self._obs[PLAIN]
            self._obs_as_declared = [(team.shape[1:], team.dtype)] * spec.n_agents
            self._obs_bytes = team.reshape(-1).view(np.uint8).data
        self._reward_bytes = self._reward.data.cast("B")
        self._pack_rewards = struct.Struct(f"={spec.n_agents}f").pack_into
        self._shared = buffers.shared_reward.data
        self._equal_masks = len(self._actions.heads) == 1 and all(
            len(columns) == spec.n_actions for columns in self._actions.own_columns
        )
        if self._equal_masks:
            self._pack_mask = struct.Struct(f"{spec.n_actions}?").pack
            self._mask_bytes = buffers.avail_actions[index].data.cast("B")
            self._noop_bytes = self._actions.noop_mask.tobytes()
            self._empty_bytes = bytes(spec.n_actions)

    def write_obs(self, observations: Sequence[Any] | Array) -> None:
        """Write every agent's observation, each a member of its own space."""
        target = self._equal_obs
        if target is not None:
            if type(observations) is not np.ndarray:
                try:
                    if list(map(_shape_and_dtype, observations)) == self._obs_as_declared:
                        self._obs_bytes[:] = b"".join(observations)
                        return
                except (AttributeError, TypeError, ValueError):
                    pass  # They are not all plain, contiguous arrays.
            try:
                target[...] = fit(observations, target.shape, target.dtype, "")
                return
            except ValueError:
                pass  # Agent by agent, below, the error names the one at fault.
        self._require_team(observations, "observations")
        for agent, observation in enumerate(observations):
            self.write_agent_obs(agent, observation)

    def write_agent_obs(self, agent: int, observation: Any) -> None:
        """Write one agent's observation, and the action mask inside it."""
        for key, leaf in self._observations.agents[agent].items():
            self._obs[key][agent, ...][leaf.region] = leaf.encode(observation)
        if mask := self._observations.masks[agent]:
            self.write_mask(agent, mask.pick(observation))

    def write_state(self, state: Any) -> None:
        """Write the global state, a member of the spec's ``state_space``."""
        target = self._state.get(PLAIN)
        if (
            target is not None
            and type(state) is np.ndarray
            and state.shape == target.shape
            and state.dtype == target.dtype
        ):
            target[...] = state
        elif layout := self._spec.state_layout:
            for key, leaf in layout.agents[0].items():
                self._state[key][...] = leaf.encode(state)

    def write_masks(self, masks: Sequence[Any] | Array) -> list[int]:
        """Write every agent's mask, and give the agents that have only action 0."""
        self._masked = True
        if self._equal_masks and type(masks) is list and masks and type(masks[0]) is list:
            try:
                packed = list(starmap(self._pack_mask, masks))
                self._mask_bytes[:] = b"".join(packed)
            except (struct.error, TypeError, ValueError):
                pass  # As in write_obs.
            else:
                if self._empty_bytes not in packed:
                    noop = self._noop_bytes
                    return [i for i, m in enumerate(packed) if m == noop] if noop in packed else []
        self._require_team(masks, "action masks")
        whole = self._equal_masks and getattr(masks, "shape", None) == self._masks.shape
        if whole:
            self._masks[...] = masks
        if not whole or not self._masks.any(axis=1).all():
            for agent, mask in enumerate(masks):
                self.write_mask(agent, mask)
        only_noop = (self._masks == self._actions.noop_mask).all(axis=1)
        return [int(agent) for agent in np.flatnonzero(only_noop)]

    def write_mask(self, agent: int, mask: Any) -> None:
        """Write one agent's unpadded mask; several heads may come joined or one by one."""
        if self._masks is None:
            return
        self._masked = True
        mask = join_heads(mask, self._spec.action_spaces[agent])
        columns, target = self._actions.own_columns[agent], self._masks[agent]
        what = f"the action mask of agent {self._spec.agent_names[agent]!r}"
        given = fit(mask, columns.shape, _FLOAT32, what) != 0
        target[:] = self._actions.noop_mask
        target[columns] = given
        for head in self._actions.heads:
            if not np.count_nonzero(target[head]):
                target[head.start] = True
                self.n_empty_masks += bool(self._acting[agent]) and agent not in self.leaving

    def write_mask_from_info(self, agent: int, info: Mapping[Any, Any]) -> None:
        """Write the mask that an info holds as "action_mask" or "valid_actions", if it has one."""
        if self._masks is None or self._observations.masks[agent]:
            return
        mask = info.get(MASK_KEY)
        if mask is None and info.get("valid_actions") is not None:
            mask = np.zeros(len(self._actions.own_columns[agent]), bool)
            start = getattr(self._spec.action_spaces[agent], "start", 0)
            mask[np.fromiter(info["valid_actions"], np.intp) - start] = True
        if mask is not None:
            self._masked_by_info.add(agent)
            self.write_mask(agent, mask)
        elif agent in self._masked_by_info:
            self._masked_by_info.remove(agent)
            self._masks[agent] = self._actions.full_mask[agent]

    def write_reward(self, reward: Any) -> None:
        """Write one number for the team, or one for each agent."""
        n_agents = len(self._reward)
        one = isinstance(reward, _NUMBERS)
        try:
            self._pack_rewards(self._reward_bytes, 0, *([reward] * n_agents if one else reward))
        except (struct.error, TypeError, OverflowError):
            values = np.squeeze(reward)
            one = values.ndim == 0
            self._reward[:] = fit(values, () if one else (n_agents,), _FLOAT32, "the reward")
        shared = one if self._shared_override is None else self._shared_override
        self._shared[self._index] = shared
        if shared and not one and 0 < len(self.absent) < n_agents:  # The dead get it too.
            present = next(agent for agent in range(n_agents) if agent not in self.absent)
            self._reward[list(self.absent)] = self._reward[present]

    def write_info(self, info: Any) -> None:
        """Keep a copy of the simulator's info, which the simulator may go on to change."""
        self.info = copy_value(info if type(info) is dict else dict(info)) if info else None

    def observes_nothing(self, agent: int) -> bool:
        """Tell whether the observation written for an agent is all zeros."""
        return not any(np.count_nonzero(array[agent]) for array in self._obs.values())

    def give_turn(self, agent: int | None) -> None:
        """In a turn-based game, make one agent the only one acting, or none."""
        self._acting[:] = False
        if agent is not None:
            self._acting[agent] = True

    def leave(self, agent: int, *, truncated: bool = False) -> None:
        """End one agent's episode on this step. Nothing happens if it has already ended."""
        if agent in self.absent or agent in self.leaving:
            return
        self.leaving.add(agent)
        if truncated:
            self._buffers.truncated[self._index, agent] = True
        else:
            self._buffers.terminated[self._index, agent] = True
            self._take_out(agent, keep_mask=self._masked)

    def end(self, *, truncated: bool = False) -> None:
        """End the episode, for every agent still in it."""
        for agent in range(len(self._alive)):
            self.leave(agent, truncated=truncated)
        self.done = self._buffers.done[self._index] = True

    def abort(self) -> None:
        """End the episode because the simulator failed. Write nothing else on this step."""
        self._buffers.aborted[self._index] = True
        self._reward[:] = 0
        self.end(truncated=True)
        self.absent.clear()  # Those that left on the last good step keep its observation.

    def hold_back(self, agent: int) -> None:
        """At a reset, mark an agent that is not in the game yet."""
        self.absent.add(agent)
        self._take_out(agent)

    def join(self, agent: int) -> None:
        """Bring an absent agent into the game, before writing its mask."""
        self.absent.discard(agent)
        self._alive[agent] = self._acting[agent] = True
        if self._masks is not None:
            self._masks[agent] = self._actions.full_mask[agent]

    # The rest is for the member that owns the row.

    def _begin_episode(self) -> None:
        self._load((False, set(), set(), False, set()))
        self._alive[:] = self._acting[:] = True
        if self._masks is not None:
            self._masks[...] = self._actions.full_mask

    def _retire_leavers(self) -> None:
        for agent in self.leaving:
            self._take_out(agent)
        self.absent |= self.leaving
        self.leaving = set()

    def _blank_absent(self) -> None:
        for array in self._obs.values():
            for agent in self.absent:
                array[agent] = 0

    def _save(self) -> tuple[Any, ...]:
        sets = set(self.absent), set(self.leaving)
        return self.done, *sets, self._masked, set(self._masked_by_info)

    def _load(self, saved: tuple[Any, ...]) -> None:
        self.done, absent, leaving, self._masked, by_info = saved
        self.absent, self.leaving, self._masked_by_info = set(absent), set(leaving), set(by_info)

    def _take_out(self, agent: int, *, keep_mask: bool = False) -> None:
        self._alive[agent] = self._acting[agent] = False
        if self._masks is not None and not keep_mask:
            self._masks[agent] = self._actions.noop_mask

    def _require_team(self, values: Any, what: str) -> None:
        count = len(values) if hasattr(values, "__len__") else f"{values!r} as"
        if count != len(self._alive):
            raise ValueError(f"the simulator gave {count} {what} for {len(self._alive)} agents")
