"""One per-agent array interface for multi-agent simulators, batched across processes."""

from marl_envs.adapting.adapter import Adapter
from marl_envs.adapting.batched import BatchedSimulator
from marl_envs.adapting.options import Options
from marl_envs.adapting.row import Row
from marl_envs.env import Env, Snapshot
from marl_envs.errors import EnvError
from marl_envs.families import Family
from marl_envs.making import adapt, make, make_vec
from marl_envs.spec import Spec
from marl_envs.step import Step

__all__ = [
    "Adapter",
    "BatchedSimulator",
    "Env",
    "EnvError",
    "Family",
    "Options",
    "Row",
    "Snapshot",
    "Spec",
    "Step",
    "adapt",
    "make",
    "make_vec",
]
