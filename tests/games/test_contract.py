"""Every built-in game keeps the whole contract."""

import numpy as np
import pytest

import marl_envs as me
from marl_envs.games.mpe import FAMILY as MPE
from marl_envs.testing import check_env, check_laws
from tests.steps import assert_same_play, assert_same_step, play

SHORT = [
    *((f"mpe/{name}", {"max_cycles": 3}) for name in MPE.names()),
    ("mpe/simple_world_comm", {"max_cycles": 3, "continuous_actions": True}),
    ("games/stag_hunt", {"episode_limit": 3, "memory": 2}),
    ("games/matrix", {"episode_limit": 3, "payoffs": np.arange(12).reshape(2, 2, 3)}),
    ("games/penalty", {"episode_limit": 3}),
    ("games/monster_hunt", {"episode_limit": 6}),
    ("games/monster_hunt", {"episode_limit": 6, "n_agents": 22}),
    ("games/escalation", {"episode_limit": 6}),
    ("games/two_step", {}),
]
RANDOM = ["mpe/simple_reference", "games/monster_hunt", "games/escalation"]


@pytest.mark.parametrize(("env_id", "kwargs"), SHORT)
def test_the_laws_hold(env_id, kwargs):
    check_laws(env_id, env_kwargs=kwargs, max_examples=2)


@pytest.mark.parametrize("env_id", RANDOM)
def test_check_env_has_no_doubts(env_id):
    assert check_env(env_id) == []


@pytest.mark.parametrize("env_id", ["games/stag_hunt", "games/climbing"])
def test_check_env_knows_that_a_matrix_game_has_no_chance_in_it(env_id):
    assert check_env(env_id) == []


@pytest.mark.parametrize("env_id", RANDOM)
def test_an_environment_plays_the_same_in_any_batch_and_any_order(env_id):
    actions = np.random.default_rng(0).integers(5, size=(120, 30, 2))
    whole, part, ids = me.make_vec(env_id, 30), me.make_vec(env_id, 9), [7, 0, 3]
    assert_same_step(part.reset(seed=1)[ids], whole.reset(seed=1)[ids])
    for own in actions:
        assert_same_step(part.step(own[ids], env_ids=ids), whole.step(own)[ids])


@pytest.mark.parametrize("env_id", RANDOM[:2])
def test_workers_play_the_same_and_exchange_snapshots(env_id):
    with me.make_vec(env_id, 5, backend="process", n_workers=2) as pooled:
        serial = me.make_vec(env_id, 5)
        assert_same_play(play(pooled, 55), play(serial, 55))
        pooled.restore(serial.snapshot([0]), env_ids=[4])
        for _ in range(55):
            assert_same_step(pooled.step([[1, 2]], [4]), serial.step([[1, 2]], [0]))


@pytest.mark.parametrize("env_id", RANDOM)
def test_unseeded_batches_and_their_rows_differ(env_id):
    one, other = (me.make_vec(env_id, 8).reset().obs for _ in range(2))
    assert (one != other).any()
    assert (one != one[0]).any()


@pytest.mark.parametrize("env_id", ["mpe/simple_speaker_listener", "games/two_step"])
def test_the_state_can_be_joined_or_skipped(env_id):
    assert play(me.make_vec(env_id, 2, state=None), 3)[-1].state is None
    envs = me.make_vec(env_id, 2, state="obs")
    step = play(envs, 3)[-1]
    sizes = [space.shape[0] for space in envs.spec.observation_spaces]
    joined = np.hstack([step.obs[:, agent, :size] for agent, size in enumerate(sizes)])
    np.testing.assert_array_equal(step.state, joined)


@pytest.mark.parametrize("env_id", [*(f"mpe/{name}" for name in MPE.names()), *RANDOM[1:]])
def test_each_environment_has_its_own_picture(env_id):
    envs = me.make_vec(env_id, 2, env_kwargs={"render_mode": "rgb_array"})
    play(envs, 2)
    one, other = envs.render()
    assert (one.dtype, one.ndim, one.shape[2]) == (np.uint8, 3, 3)
    assert (one != other).any()


def test_an_unknown_reset_option_is_reported_and_ignored():
    env = me.make("games/escalation")
    with pytest.warns(UserWarning, match="'position' is ignored.*payoffs, positions"):
        step = env.reset(seed=0, options={"position": 1})
    assert_same_step(step, env.reset(seed=0))
