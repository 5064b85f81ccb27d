"""How the kernel is compiled, and kept on disk."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numba
from numba.extending import register_jitable

Record: TypeAlias = Any
"""A row of a structured array, whose fields compiled code reads as attributes."""

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Nothing is allocated, so arrays need no reference counts (_nrt), which would cost more than the
# physics. Likewise no division is checked for zero.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def inlined(function: _Function) -> _Function:
    """Let the kernel call a function, whose code becomes part of the kernel's own."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    return function


def compile_cached(function: _Function, label: str, constants: bytes) -> _Function:
    """Compile a closure at its first call, unless the disk has it for the same constants."""
    # numba notices changes only to the function's own file, and processes that write different
    # closures under one name can mix up their entries. So all that matters goes into the name.
    digest = hashlib.sha256(_SOURCES + constants)
    function.__qualname__ = f"{label}_{digest.hexdigest()[:16]}"
    compiled: Any = numba.njit(cache=True, **_OPTIONS)(function)
    return compiled  # type: ignore[no-any-return]
