from functools import partial

import numpy as np
from gymnasium import spaces

from marl_envs.wrappers import AgentID, Flatten
from tests.wrappers.games import NESTED, PICTURE, VECTOR, episodes, game, side_by_side


def moments(factory, wrap=Flatten):
    _, played = side_by_side(factory, wrap, n_steps=12)
    return [(bare, wrapped) for episode in episodes(played) for _, bare, wrapped in episode]


def test_a_dicts_leaves_are_joined_in_order_as_float32():
    for bare, flat in moments(game(NESTED)):
        for agent in range(3):
            pieces = [bare.obs[key][agent].ravel() for key in ("board", "place", "role")]
            np.testing.assert_array_equal(flat.obs[agent], np.concatenate(pieces), strict=True)
        assert flat.obs.dtype == np.float32


def test_pixels_stay_uint8():
    for bare, flat in moments(game(PICTURE)):
        np.testing.assert_array_equal(flat.obs, bare.obs.reshape(3, 24), strict=True)


def test_a_column_means_the_same_for_unequal_agents():
    short = spaces.Dict(a=spaces.Box(1, 1, (1,)), b=spaces.Box(2, 2, (1,)))
    long = spaces.Dict(a=spaces.Box(1, 1, (2,)), b=spaces.Box(2, 2, (1,)))
    with Flatten(game([short, long, spaces.Dict(b=long["b"])])()) as env:
        assert env.reset(seed=0).obs.tolist() == [[1, 0, 2], [1, 1, 2], [0, 0, 2]]
        assert env.spec.observation_spaces[0].high.tolist() == [1, 0, 2]


def test_vectors_keep_their_own_spaces():
    with game([VECTOR, VECTOR, spaces.Box(0, 1, (1,))])() as env:
        assert Flatten(env).spec == env.spec


def test_features_under_keys_of_their_own_come_last():
    with Flatten(AgentID(game(PICTURE)())) as env:
        np.testing.assert_array_equal(env.reset(seed=0).obs[:, 24:], np.eye(3))


def test_the_state_is_flattened_only_on_request():
    for bare, flat in moments(game(state=NESTED)):
        np.testing.assert_equal(flat.state, bare.state)
    for bare, flat in moments(game(state=NESTED), partial(Flatten, state=True)):
        expected = np.concatenate([leaf.ravel() for leaf in bare.state.values()])
        np.testing.assert_array_equal(flat.state, expected, strict=True)
