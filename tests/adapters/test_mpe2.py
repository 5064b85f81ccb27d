import importlib

import pytest

import marl_envs as me
from marl_adapters.mpe2 import FAMILY
from tests.adapters import direct
from tests.adapters.comparing import compare, compare_adapted, endings
from tests.steps import play

SCENARIOS = list(FAMILY.names())


def scenario(name):
    return importlib.import_module(f"mpe2.{name}")


def test_every_scenario_has_an_id():
    from mpe2.all_modules import mpe_environments

    assert sorted(SCENARIOS) == sorted(name.partition("/")[2] for name in mpe_environments)


def runs():
    # A worker takes a second to start, so `make test` starts them for one hard scenario only.
    for name in SCENARIOS:
        yield name, "serial"
        marks = () if name.startswith("simple_world_comm") else pytest.mark.heavy
        yield pytest.param(name, "process", marks=marks)


@pytest.mark.parametrize("continuous", [False, True], ids=["discrete", "continuous"])
@pytest.mark.parametrize(("name", "backend"), list(runs()))
def test_arrays_equal_the_scenario_stepped_directly(name, backend, continuous):
    kwargs = {"max_cycles": 4, "continuous_actions": continuous}
    spec, finals = compare(
        f"mpe2/{name}",
        lambda: direct.Parallel(scenario(name).parallel_env(**kwargs)),
        n_steps=9,
        backends=[backend],
        env_kwargs=kwargs,
    )
    assert endings(finals) == {"truncated"}
    assert (spec.episode_limit, spec.shared_reward) == (4, False)


def test_a_turn_based_scenario_is_played_turn_by_turn():
    name = next(name for name in SCENARIOS if name.startswith("simple_world_comm"))

    def build():
        return scenario(name).env(max_cycles=2)

    compare_adapted(build, lambda: direct.TurnBased(build()), n_steps=26)
    with me.adapt(build()) as env:
        assert env.spec.episode_limit == 12
        assert [bool(step.done) for step in play(env, 12)].index(True) == 12


def test_the_state_is_not_computed_a_second_time(monkeypatch):
    with me.make("mpe2/simple_spread") as env:
        monkeypatch.setattr(env.get_attr("unwrapped"), "state", pytest.fail)
        assert play(env, 2)[-1].state.shape == (54,)


def test_a_wrapper_that_changes_observations_leaves_the_state_as_mpe2_gives_it():
    from pettingzoo.utils import BaseParallelWrapper

    class Doubled(BaseParallelWrapper):
        def reset(self, seed=None, options=None):
            obs, infos = super().reset(seed, options)
            return {name: 2 * own for name, own in obs.items()}, infos

    def build():
        return Doubled(scenario(SCENARIOS[-1]).parallel_env(max_cycles=2))

    compare_adapted(build, lambda: direct.Parallel(build()), n_steps=3)


def test_an_unknown_scenario_gives_the_nearest():
    with pytest.raises(ValueError, match="mpe2/simple_spread_v"):
        me.make("mpe2/simple_spred")
