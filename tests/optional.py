"""Packages that only some installations have."""

import importlib
import os

import pytest


def need(module):
    """Import a module, or skip the test. In CI, where all are installed, fail instead.

    Call it inside a test or a fixture, so that `make test` can collect the file without it.
    """
    if os.environ.get("CI"):
        return importlib.import_module(module)
    return pytest.importorskip(module)
