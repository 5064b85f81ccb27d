"""What SMAC, SMACv2 and pysc2 all need before they can launch StarCraft II."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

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
