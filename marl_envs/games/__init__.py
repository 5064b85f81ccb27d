"""Built-in batched simulators: the ids ``games/...`` here, and ``mpe/...`` in `mpe`."""

from collections.abc import Callable

from marl_envs.adapting.batched import BatchedSimulator
from marl_envs.families import Family, match_name
from marl_envs.games.two_step import TwoStep

__all__ = ["FAMILY"]

_GAMES: dict[str, Callable[..., BatchedSimulator]] = {
    "two_step": TwoStep,
}

FAMILY = Family(names=_GAMES.keys, find=lambda name: _GAMES[match_name("games", name, _GAMES)])
