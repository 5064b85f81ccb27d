"""A private stream of ``numpy.random`` and of ``random`` for each environment."""

import random
from typing import Any, ClassVar

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

_GLOBAL: Any = np.random.get_state.__self__  # type: ignore[attr-defined]


class Generators:
    """The global generators as one environment sees them, in force inside ``with``.

    NumPy's is swapped in for every call, and `keep_caller_generator` puts the caller's back once
    for a whole batch. Python's costs twenty times as much, so it is only watched during the build,
    a first or seeded reset and the step after it, and stays isolated if it was used there.
    """

    def __init__(self) -> None:
        # The legacy kind, so that np.random.seed(n) gives the numbers that it always gave.
        self.numpy = np.random.MT19937()
        self.swaps_python = True
        self._python: Any = random.Random().getstate()
        self._isolated: bool | None = None
        self._outer: Any = None
        self._depth = 0

    def isolate_python(self, choice: bool | None) -> None:
        """Always or never isolate Python's generator; None leaves it to what is seen."""
        if choice is not None:
            self._isolated = self.swaps_python = choice

    def seed(self, seed: int) -> None:
        """Restart both streams, as ``np.random.seed`` and ``random.seed`` would."""
        words = seed if seed < 2**32 else np.random.SeedSequence(seed).generate_state(4)
        np.random.RandomState(self.numpy).seed(words)
        self._python = random.Random(seed).getstate()
        self.swaps_python = self._isolated is not False
        if self._outer:
            random.setstate(self._python)

    def stop_watching(self) -> None:
        """Leave Python's generator alone from now on, unless it has been used."""
        self.swaps_python = bool(self._isolated)

    def save(self) -> Any:
        """Record both streams."""
        python = random.getstate() if self._outer else self._python
        return self.numpy.state, python, self._isolated, self.swaps_python

    def load(self, saved: Any) -> None:
        """Go back to what `save` recorded."""
        self.numpy.state, self._python, self._isolated, self.swaps_python = saved
        if self._outer:
            random.setstate(self._python)

    def __enter__(self) -> None:
        set_bit_generator(self.numpy)
        self._depth += 1
        if self.swaps_python and self._depth == 1:
            self._outer = random.getstate()
            random.setstate(self._python)

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        if self._outer and not self._depth:
            before, self._python = self._python, random.getstate()
            if self._isolated is None and before != self._python:
                self._isolated = True
            random.setstate(self._outer)
            self._outer = None


class keep_caller_generator:
    """Put the caller's ``numpy.random`` back exactly as it was, on leaving ``with``."""

    def __enter__(self) -> None:
        self._generator = get_bit_generator()
        # A swap forgets the spare normal deviate, which only get_state shows. With a stand-in for
        # the 624 words that it would also copy, that takes 1 us instead of 40.
        _GLOBAL._bit_generator = _Stateless
        try:
            self._spare = _GLOBAL.get_state(legacy=False)
        finally:
            _GLOBAL._bit_generator = self._generator

    def __exit__(self, *exception: object) -> None:
        set_bit_generator(self._generator)
        if self._spare["has_gauss"]:
            spare = {name: self._spare[name] for name in ("has_gauss", "gauss")}
            _GLOBAL.set_state({**self._generator.state, **spare})


class _Stateless:
    state: ClassVar[dict[str, Any]] = {"bit_generator": "MT19937"}
