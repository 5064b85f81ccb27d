"""What SMAC, SMACv2 and pysc2 all need before they can launch StarCraft II."""

import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

MAP_MODULES = {name: f"{name}.env.starcraft2.maps.smac_maps" for name in ("smac", "smacv2")}


@contextmanager
def launching() -> Iterator[None]:
    """Run something that may start the game, and name ``SC2PATH`` if the game is not there."""
    drop_duplicate_maps()
    try:
        yield
    except Exception as error:
        if not isinstance(error, FileNotFoundError) and type(error).__name__ != "SC2LaunchError":
            raise
        path = os.environ.get("SC2PATH")
        raise FileNotFoundError(
            f"StarCraft II could not be launched: {error}. Install the game and set SC2PATH to "
            f"the folder that holds Versions and Maps; it is {repr(path) if path else 'not set'}"
        ) from error


def drop_duplicate_maps() -> None:
    """Keep pysc2's map look-up working where both SMAC and SMACv2 have been imported."""
    first, second = (sys.modules.get(module) for module in MAP_MODULES.values())
    if first and second:
        # pysc2 refuses two classes of one name, but passes over a class that names no file.
        for name in first.get_smac_map_registry().keys() & vars(second).keys():
            getattr(second, name).filename = None


@contextmanager
def old_shuffle() -> Iterator[None]:
    """Let pysc2 4.0 be imported: it passes ``shuffle`` an argument that Python 3.11 dropped."""
    shuffle = random.shuffle

    def shuffle_by(items: Any, draw: Callable[[], float] | None = None) -> None:
        if draw is None:
            shuffle(items)
            return
        for last in range(len(items) - 1, 0, -1):
            other = int(draw() * (last + 1))
            items[last], items[other] = items[other], items[last]

    vars(random)["shuffle"] = shuffle_by
    try:
        yield
    finally:
        random.shuffle = shuffle
