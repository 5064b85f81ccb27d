"""What a trainer does around a batch: collect episodes, evaluate, and play populations."""

from marl_envs.training.policies import Policy, RandomPolicy

__all__ = ["Policy", "RandomPolicy"]
