import subprocess
import sys


def test_importing_the_views_loads_no_trainer_and_no_simulator():
    code = "import sys, marl_envs.compat; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"gym", "marl_adapters", "pettingzoo", "pysc2", "stable_baselines3", "torch"}
    assert heavy.isdisjoint(loaded)
