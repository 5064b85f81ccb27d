"""Copies that keep one environment's values apart from another's, and from the caller's."""

import copy
import io
import pickle
from typing import Any

import cloudpickle
import numpy as np

_IMMUTABLE = frozenset({bool, int, float, str, bytes, type(None), np.bool_, np.int64, np.float64})


def copy_value(value: Any) -> Any:
    """Copy an info or options deeply, and quickly for the usual dict of numbers."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is dict:
        return {k: v if type(v) in _IMMUTABLE else copy_value(v) for k, v in value.items()}
    if kind is list:
        return [v if type(v) in _IMMUTABLE else copy_value(v) for v in value]
    try:
        return copy.deepcopy(value)
    except TypeError:  # A handle, such as a lock or a file, has no copy and needs none.
        return value


class Parcel:
    """A value packed once, of which every `open` gives a new copy, closures included."""

    def __init__(self, value: Any, what: str, *, travels: bool) -> None:
        """Pack a value; ``travels`` says that it will be opened in another process."""
        # Opening a class that was pickled by value rewrites the original, if this process has it.
        self._classes: list[type] = []
        file = io.BytesIO()
        pickler = cloudpickle.Pickler(file)
        if not travels:
            pickler = type("Pickler", (cloudpickle.Pickler,), {"persistent_id": self._keep})(file)
        try:
            pickler.dump(value)
        except Exception as error:
            raise TypeError(
                f"{what} cannot be pickled, so it cannot be copied to each environment: {error}; "
                "create simulators, locks and connections inside the factory"
            ) from error
        self._bytes = file.getvalue()

    def open(self) -> Any:
        """Give a new copy of the value."""
        lookup = {"persistent_load": self._classes.__getitem__}
        return type("Unpickler", (pickle.Unpickler,), lookup)(io.BytesIO(self._bytes)).load()

    def _keep(self, value: Any) -> int | None:
        if not isinstance(value, type):
            return None
        self._classes.append(value)
        return len(self._classes) - 1
