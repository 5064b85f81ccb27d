"""The command ``marl-envs``."""
