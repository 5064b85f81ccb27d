"""Checks of the numbers that wrappers are given."""

from numbers import Integral, Real
from typing import Any


def positive_count(name: str, value: Any) -> int:
    """Give a whole number of at least 1, or say what is wrong with it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, got {value!r}")
    return int(value)


def positive_number(name: str, value: Any) -> float:
    """Give a number above 0, or say what is wrong with it."""
    if not (isinstance(value, Real) and float(value) > 0):
        raise ValueError(f"{name} must be a number above 0, got {value!r}")
    return float(value)


def fraction(name: str, value: Any) -> float:
    """Give a number from 0 to 1, or say what is wrong with it."""
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise ValueError(f"{name} must be a number from 0 to 1, got {value!r}")
    return float(value)
