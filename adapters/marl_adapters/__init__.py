"""One module for each family of outside simulators. None imports its simulator until needed."""

from marl_adapters.gymnasium import GymnasiumAdapter
from marl_adapters.pettingzoo import PettingZooAdapter
from marl_adapters.smac_style import SMACStyleAdapter

__all__ = ["GymnasiumAdapter", "PettingZooAdapter", "SMACStyleAdapter"]
