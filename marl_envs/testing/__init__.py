"""Checks, generated environments and a fake, for users' own test suites.

`check_laws` and the module `marl_envs.testing.strategies` need Hypothesis; the rest does not.
"""

from marl_envs.testing.checking import check_env
from marl_envs.testing.fake_smac import FakeSMAC
from marl_envs.testing.findings import CheckError
from marl_envs.testing.generated import Blueprint
from marl_envs.testing.laws import check_laws

__all__ = ["Blueprint", "CheckError", "FakeSMAC", "check_env", "check_laws"]
