"""Wrappers, each of which works on one environment and on a batch."""

from marl_envs.wrappers.agent_id import AgentID
from marl_envs.wrappers.base import Wrapper
from marl_envs.wrappers.flatten import Flatten
from marl_envs.wrappers.frame_stack import FrameStack
from marl_envs.wrappers.last_action import LastAction
from marl_envs.wrappers.monitor import Monitor
from marl_envs.wrappers.normalize_obs import NormalizeObs
from marl_envs.wrappers.normalize_reward import NormalizeReward
from marl_envs.wrappers.opponents import Opponents
from marl_envs.wrappers.record_video import RecordVideo
from marl_envs.wrappers.share_reward import ShareReward
from marl_envs.wrappers.time_limit import TimeLimit

__all__ = [
    "AgentID",
    "Flatten",
    "FrameStack",
    "LastAction",
    "Monitor",
    "NormalizeObs",
    "NormalizeReward",
    "Opponents",
    "RecordVideo",
    "ShareReward",
    "TimeLimit",
    "Wrapper",
]
