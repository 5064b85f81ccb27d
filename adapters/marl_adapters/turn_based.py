"""PettingZoo's turn-based (AEC) environments."""

from typing import Any, Unpack

import numpy as np

from marl_adapters.pettingzoo_spec import describe, has_agent_spaces, write_infos, write_state
from marl_envs import Adapter, Family, Options, Row
from marl_envs.adapting.attributes import comes_from

_OPEN_SPIEL = ("pettingzoo.classic.hanabi", "shimmy.openspiel_compatibility")


class TurnBasedAdapter(Adapter):
    """Adapts a PettingZoo AEC environment: a step is one move, by the agent that is ``acting``.

    Waiting agents see the game too, and are paid on the step that earns a reward, whoever moved.
    The empty moves with which PettingZoo retires an agent are made here, and are not steps.
    """

    def __init__(self, simulator: Any, **options: Unpack[Options]) -> None:
        spec = describe(simulator, options)
        if spec.episode_limit:
            # Only where agents take turns in order does a count of cycles bound the moves.
            in_order = getattr(simulator, "metadata", {}).get("is_parallelizable")
            limit = spec.episode_limit * spec.n_agents if in_order else None
            spec = spec.replace(episode_limit=limit)
        super().__init__(simulator, spec, **options)
        self._slots = {name: slot for slot, name in enumerate(simulator.possible_agents)}
        self._on_open_spiel = any(comes_from(simulator, package) for package in _OPEN_SPIEL)
        self._owed: dict[Any, float] = {}

    def begin(self, row: Row, seed: int | None, options: dict[str, Any] | None) -> None:
        """Reset the simulator."""
        simulator = self.simulator
        if self._on_open_spiel:
            # It forgets its seed at every reset, and takes only 31 bits. The global generator is
            # this environment's own, and has been seeded with it.
            seed = int(np.random.randint(2**31)) if seed is None else seed % 2**31
        simulator.reset(seed=seed, options=options)
        # A reset has no rewards, so what is dealt there (a blind, say) is paid on the first step.
        self._owed = dict(getattr(simulator, "_cumulative_rewards", ()))
        playing = self._playing()
        for name, slot in self._slots.items():
            if name not in playing:
                row.hold_back(slot)
        if not playing:
            raise ValueError("the game is over as soon as it is reset, so it has no first move")
        self._observe(row, playing)

    def advance(self, row: Row, actions: list[Any]) -> None:
        """Make the acting agent's move."""
        simulator = self.simulator
        simulator.step(actions[self._slots[simulator.agent_selection]])
        rewards, owed, self._owed = simulator.rewards, self._owed, {}
        row.write_reward([rewards.get(name, 0) + owed.get(name, 0) for name in self._slots])
        playing = self._playing()
        terminations, truncations = simulator.terminations, simulator.truncations
        for name, slot in self._slots.items():
            if name in playing:
                if slot in row.absent:
                    row.join(slot)
            elif slot not in row.absent:
                cut_short = truncations.get(name) and not terminations.get(name)
                row.leave(slot, truncated=bool(cut_short))
                if name in simulator.agents:
                    row.write_agent_obs(slot, simulator.observe(name))
        if not playing:
            row.end()
        self._observe(row, playing)

    def _playing(self) -> list[Any]:
        terminations, truncations = self.simulator.terminations, self.simulator.truncations
        return [n for n in self.simulator.agents if not (terminations[n] or truncations[n])]

    def _observe(self, row: Row, playing: list[Any]) -> None:
        simulator = self.simulator
        infos = dict(simulator.infos)  # Retiring an agent deletes its entry.
        mover = simulator.agent_selection
        if playing and mover not in playing:
            mover = self._retire_until_a_turn(playing)
            infos.update(simulator.infos)
        # A game that was cut short shows whose turn it would have been.
        row.give_turn(None if simulator.terminations.get(mover, True) else self._slots[mover])
        for name in playing:
            row.write_agent_obs(self._slots[name], simulator.observe(name))
        write_infos(row, infos, self._slots)
        if row.wants_state:
            write_state(row, simulator)

    def _retire_until_a_turn(self, playing: list[Any]) -> Any:
        for _ in self._slots:
            self.simulator.step(None)
            if self.simulator.agent_selection in playing:
                return self.simulator.agent_selection
        raise RuntimeError(
            f"the turn stays with {self.simulator.agent_selection!r}, which has left the game; "
            "step(None) must remove such an agent, as AECEnv._was_dead_step does"
        )


FAMILY = Family(
    recognizes=lambda simulator: has_agent_spaces(simulator) and hasattr(simulator, "agent_iter"),
    adapter=TurnBasedAdapter,
    interface="a turn-based PettingZoo environment's agent_iter and possible_agents",
    priority=20,
)
