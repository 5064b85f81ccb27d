"""Calling simulators whose methods may or may not take a seed."""

import inspect
from typing import Any


def accepts(function: Any, name: str) -> bool:
    """Tell whether a function takes a keyword."""
    parameters = inspect.signature(function).parameters
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def reset_loosely(simulator: Any, seed: int | None, options: dict[str, Any] | None) -> Any:
    """Reset a simulator that takes its seed in ``reset``, in ``seed``, or nowhere.

    One that takes it nowhere may still draw from the global generators, which are seeded for it.
    """
    kwargs: dict[str, Any] = {}
    if options is not None:
        kwargs = {"options": options} if accepts(simulator.reset, "options") else dict(options)
    if seed is not None:
        seeder = getattr(simulator, "seed", None)
        if "seed" in inspect.signature(simulator.reset).parameters:
            kwargs["seed"] = seed
        elif callable(seeder) and inspect.signature(seeder).parameters:  # SMAC's is a getter.
            seeder(seed)
        elif accepts(simulator.reset, "seed"):
            kwargs["seed"] = seed
    return simulator.reset(**kwargs)
