"""What a trainer does around a batch: collect episodes, evaluate, and play populations."""

from marl_envs.training.episodes import Episodes, collect_episodes
from marl_envs.training.policies import Policy, RandomPolicy

__all__ = ["Episodes", "Policy", "RandomPolicy", "collect_episodes"]
