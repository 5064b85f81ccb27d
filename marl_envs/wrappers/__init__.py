"""Wrappers, each of which works on one environment and on a batch."""

from marl_envs.wrappers.agent_id import AgentID
from marl_envs.wrappers.base import Wrapper
from marl_envs.wrappers.last_action import LastAction

__all__ = ["AgentID", "LastAction", "Wrapper"]
