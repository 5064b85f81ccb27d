import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import marl_envs as me
from marl_envs.testing.strategies import environments, legal_actions, specs
from tests.steps import play


@given(environments(), st.sampled_from([None, 2]), st.data())
def test_legal_actions_are_accepted_alone_and_in_a_batch(blueprint, n_envs, data):
    with me.make_vec(blueprint, n_envs, backend="serial") if n_envs else blueprint() as env:
        actions = data.draw(legal_actions(env.spec, env.reset(seed=0)))
        assert env.step(actions).done.shape == env.batch_shape


@given(specs(min_agents=2, max_agents=3, obs_kinds=["image"], action_kinds=["box"], unequal=False))
def test_specs_keep_to_their_options(spec):
    assert spec.n_agents in (2, 3)
    assert (spec.obs_dtype, spec.n_actions, spec.obs_layout.padded) == (np.uint8, None, False)


def test_an_unknown_kind_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match=r"'vector'.*got \['pixels'\]"):
        find(specs(obs_kinds=["pixels"]), bool)


EVENTS = {
    "deaths": lambda step: step.terminated.any() and not step.done,
    "arrivals": lambda step: not step.alive.all() and not step.done,
    "turn_based": lambda step: (step.alive > step.acting).any(),
    "masks": lambda step: not step.avail_actions[step.alive].all(),
    "infos": lambda step: bool(step.info),
}


@pytest.mark.parametrize("option", EVENTS)
def test_an_event_happens_only_with_its_option(option):
    team = specs(min_agents=2, obs_kinds=["vector"], action_kinds=["shifted"], unequal=False)

    def happens(blueprint):
        with blueprint() as env:
            return any(map(EVENTS[option], play(env, 15)))

    off = dict.fromkeys(EVENTS, False)
    find(
        environments(team, **off | {option: True}),
        happens,
        settings=settings(phases=[Phase.generate]),
    )

    @settings(max_examples=5)
    @given(environments(team, **off))
    def never(blueprint):
        assert not happens(blueprint)

    never()


@settings(max_examples=5)
@given(environments(specs(obs_kinds=["vector"], action_kinds=["shifted"]), masks=False))
def test_another_action_gives_another_future(blueprint):
    def after(action):
        with blueprint() as env:
            env.reset(seed=0)
            return env.step([action] * env.spec.n_agents).obs

    assert np.array_equal(after(0), after(0))
    assert not np.array_equal(after(0), after(1))
