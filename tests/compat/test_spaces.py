"""Every view describes what it gives, whatever the simulator's spaces."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

import marl_envs as me
from marl_envs import compat
from marl_envs.wrappers import LastAction

IMAGE = spaces.Box(0, 255, (2, 2, 3), np.uint8)
OBSERVED = {
    "scalar": [spaces.Box(1, 2, ())] * 2,
    "index": [spaces.Discrete(3), spaces.Discrete(4)],
    "bits": [spaces.MultiBinary(3)] * 2,
    "flags": [spaces.Box(0, 1, (2,), bool)] * 2,
    "images": [IMAGE, spaces.Box(0, 255, (3, 2, 3), np.uint8)],
    "dicts": [spaces.Dict(a=IMAGE, b=spaces.Discrete(2)), spaces.Box(1, 2, (2,))],
}


class Sampler(me.Adapter):
    def __init__(self, observed):
        spec = me.Spec(
            agent_names=["a", "b"],
            observation_spaces=observed,
            action_spaces=[spaces.Discrete(2)] * 2,
            episode_limit=2,
        )
        super().__init__(object(), spec)

    def begin(self, row, seed, options):
        for space in self.spec.observation_spaces:
            space.seed(0)
        row.write_obs([space.sample() for space in self.spec.observation_spaces])

    def advance(self, row, actions):
        if row.absent:
            row.end(truncated=True)
        row.leave(1)


@pytest.fixture(params=OBSERVED)
def factory(request):
    return partial(Sampler, OBSERVED[request.param])


@pytest.mark.parametrize("wrap", [lambda envs: envs, LastAction])
def test_batched_views_keep_to_their_spaces(factory, wrap):
    def make():
        return wrap(me.make_vec(factory, 3, backend="serial"))

    slots, by_agent = compat.to_gymnasium(make()), compat.to_vec_multi_env(make())
    smac, mpe = compat.to_mappo(make()), compat.to_mappo(make(), "mpe")
    slots.reset(), by_agent.reset(), smac.reset(), mpe.reset()
    for _ in range(3):
        assert slots.step([0] * 6)[0] in slots.observation_space
        *_, infos = by_agent.step(np.zeros((2, 3)))
        if last := infos[0].get("terminal_observation"):
            assert last in by_agent.observation_space
        obs, share_obs, *_ = smac.step(np.zeros((3, 2)))
        assert obs[0, 1] in smac.observation_space[1]
        assert share_obs[0, 1] in smac.share_observation_space[1]
        obs = mpe.step(np.ones((3, 2, 2)))[0]
        assert all(own in space for own, space in zip(obs[0], mpe.observation_space, strict=True))
        assert np.concatenate(obs[0]) in mpe.share_observation_space[0]


def test_views_of_one_environment_keep_to_their_spaces(factory):
    parallel, parl = (
        compat.to_pettingzoo(factory(), keep_dead=True),
        compat.SC2EnvWrapper(factory()),
    )
    parallel.reset(), parl.reset()
    for _ in range(2):
        obs = parallel.step({"a": 0, "b": 0})[0]
        assert all(obs[agent] in parallel.observation_space(agent) for agent in "ab")
        state, obs, *_ = parl.step([0, 1])
        assert (state.shape, obs.shape) == ((parl.state_shape,), (2, parl.obs_shape))
        assert obs[:, -2:].tolist() == [[1, 0], [0, 1]]
