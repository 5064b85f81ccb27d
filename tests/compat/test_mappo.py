import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal

import marl_envs as me
from marl_envs.compat import to_mappo
from marl_envs.testing import FakeSMAC
from marl_envs.training import RandomPolicy
from marl_envs.wrappers import AgentID
from tests.compat.fakes import Reporting, Scripted, scripted

NOOPS = np.zeros((2, 2, 1), int)


def test_smac_style_gives_the_batch_s_own_numbers():
    def make():
        kwargs = {"episode_limit": 12}
        return me.make_vec(FakeSMAC, 2, env_kwargs=kwargs, backend="serial", copy=False)

    with to_mappo(make(), seed=5) as view, make() as envs:
        step, policy = envs.reset([5, 1005]), RandomPolicy(envs.spec, 0)
        obs, share_obs, masks = view.reset()
        assert [space.shape for space in view.share_observation_space] == [(48,)] * 3
        for _ in range(30):
            assert_array_equal(obs, step.obs, strict=True)
            assert_array_equal(share_obs, np.stack([step.state] * 3, axis=1), strict=True)
            assert_array_equal(masks, step.avail_actions)
            actions = policy(step)
            obs, share_obs, rewards, _, _, masks = view.step(actions[..., None].astype(np.float32))
            step = envs.step(actions)
            assert_array_equal(rewards, step.reward[..., None], strict=True)
            assert rewards.flags.writeable


def test_dones_stay_true_while_an_agent_is_dead_and_cover_all_at_the_end():
    view = to_mappo(scripted({"dies_at": 1}, {}))
    view.reset()
    dones = [view.step(NOOPS)[3] for _ in range(4)]
    assert dones[0].dtype == bool
    assert np.array(dones)[:, 0].tolist() == [[0, 1], [0, 1], [1, 1], [0, 1]]
    assert np.array(dones)[:, 1].tolist() == [[0, 0], [0, 0], [1, 1], [0, 0]]


def test_infos_tell_a_win_from_a_time_limit_and_keep_the_last_scene():
    view = to_mappo(scripted({"wins": True}, {}))
    view.reset()
    infos = [view.step(NOOPS)[4] for _ in range(6)]
    assert [own["bad_transition"] for team in infos[1] for own in team] == [False] * 4
    assert [own["bad_transition"] for team in infos[2] for own in team] == [0, 0, 1, 1]
    assert [team[0]["won"] for team in infos[2]] == [True, False]
    assert [(t[0]["battles_won"], t[0]["battles_game"]) for t in infos[5]] == [(2, 2), (0, 2)]
    assert "original_obs" not in infos[1][1][0]
    last = infos[2][1][0]
    assert last["t"] == 3
    assert last["original_obs"].tolist() == [[31, 31], [32, 32]]
    assert last["original_state"].tolist() == [[-3] * 4] * 2
    assert last["original_avail_actions"].tolist() == [[1, 1, 1]] * 2


def test_an_aborted_step_is_a_bad_transition_and_no_battle():
    view = to_mappo(scripted({"aborts_at": 1}, {}))
    view.reset()
    *_, dones, infos, _ = view.step(NOOPS)
    assert dones.tolist() == [[True, True], [False, False]]
    assert (infos[0][1]["bad_transition"], infos[0][1]["battles_game"]) == (True, 0)


def test_each_critic_can_see_the_state_and_its_own_observation():
    view = to_mappo(scripted({}, {}), agent_specific_state=True)
    view.reset()
    assert view.share_observation_space[1].shape == (6,)
    assert view.step(NOOPS)[1][0].tolist() == [[-1] * 4 + [11] * 2, [-1] * 4 + [12] * 2]


@pytest.mark.parametrize(("shared", "expected"), [(False, 3), (True, 1)])
def test_the_team_s_reward_counts_a_shared_one_once(shared, expected):
    view = to_mappo(scripted(*[{"shared": shared}] * 2), team_reward=True)
    view.reset()
    assert view.step(NOOPS)[2].tolist() == [[[expected]] * 2] * 2


@pytest.mark.parametrize("space", [spaces.Box(0, 1, (2,)), spaces.MultiDiscrete([2, 3])])
def test_harl_gets_a_row_of_none_where_it_takes_no_mask(space):
    view = to_mappo(scripted(*[{"actions": [space] * 2}] * 2))
    assert view.action_space == [space] * 2
    assert view.reset()[2].tolist() == [None, None]
    assert view.step(np.ones((2, 2, 2)))[5].tolist() == [None, None]


@pytest.mark.parametrize(("size", "shape"), [((3, 4, 4), (3, 4, 4)), ((2, 3), (6,))])
def test_images_keep_their_shape_and_other_observations_become_vectors(size, shape):
    view = to_mappo(scripted({"sizes": [size] * 2}))
    assert view.observation_space[0].shape == view.reset()[0].shape[2:] == shape


def test_mpe_style_takes_one_hots_and_counts_added_features_for_the_critic():
    envs = AgentID(scripted({}, {}))
    view = to_mappo(envs, "mpe")
    assert view.share_observation_space[0].shape == (8,)
    assert view.reset().shape == (2, 2, 4)
    _, rewards, dones, infos = view.step(np.eye(3)[[[2, 0], [1, 2]]])
    assert envs.get_attr("received") == [[2, 0], [1, 2]]
    assert (rewards.shape, dones.shape) == ((2, 2, 1), (2, 2))
    assert [own["individual_reward"] for own in infos[0]] == [1, 2]
    assert view.render("rgb_array").shape == (2, 1, 2, 2, 3)


def test_mpe_style_pads_nothing_for_unequal_agents():
    script = {"sizes": (1, 3), "actions": [spaces.Discrete(2), spaces.MultiDiscrete([3, 2])]}
    envs = scripted(script, script)
    view = to_mappo(envs, "mpe")
    obs = view.reset()
    assert (obs.shape, obs.dtype) == ((2, 2), object)
    assert np.array(list(obs[:, 1])).tolist() == [[2, 2, 2]] * 2
    assert [space.shape for space in view.observation_space] == [(1,), (3,)]
    assert view.share_observation_space[0].shape == (4,)
    heads = view.action_space[1]
    assert (type(heads).__name__, heads.shape, heads.high.tolist()) == ("MultiDiscrete", 2, [2, 1])
    view.step([[[0, 1], [0, 0, 1, 1, 0]], [[1, 0], [0, 1, 0, 0, 1]]])
    np.testing.assert_equal(envs.get_attr("received"), [[1, [2, 0]], [0, [1, 1]]])


@pytest.mark.parametrize(
    "actions", [np.zeros((2, 2)), np.zeros((2, 2, 4)), np.full((2, 2, 3), np.nan), [[], [1]], None]
)
def test_mpe_style_refuses_what_is_not_a_one_hot_before_anything_moves(actions):
    envs = scripted({}, {})
    view = to_mappo(envs, "mpe")
    view.reset()
    with pytest.raises(ValueError, match="one-hot"):
        view.step(actions)
    assert envs.get_attr("received") == [None, None]


def test_football_style_has_one_info_that_gives_each_episode_s_length():
    view = to_mappo(scripted({"length": 2, "wins": True}, {}), "football")
    assert view.share_observation_space == view.observation_space
    view.reset()
    lengths = []
    for _ in range(4):
        _, _, dones, infos = view.step([np.zeros(2, int)] * 2)
        ended = [infos[i] for i in np.flatnonzero(dones.all(axis=1))]
        lengths += [(end["max_steps"] - end["steps_left"], end["score_reward"]) for end in ended]
    assert lengths == [(2, 0), (3, 0), (2, 0)]


def test_a_seed_is_used_by_one_reset_only():
    envs = scripted({}, {})
    view = to_mappo(envs, seed=7)
    view.reset(), view.reset()
    assert envs.get_attr("seeds") == [[7, None], [1007, None]]


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: to_mappo(Scripted()), TypeError, "make_vec"),
        (lambda: to_mappo(FakeSMAC()), TypeError, "FakeSMAC"),
        (lambda: to_mappo(scripted({}, autoreset=False)), ValueError, "autoreset=True"),
        (lambda: to_mappo(scripted({}, state=None)), ValueError, "state=None"),
        (lambda: to_mappo(scripted({}), "hanabi"), ValueError, "'hanabi'"),
        (lambda: to_mappo(scripted({}), "mpe", agent_specific_state=True), ValueError, "smac"),
        (lambda: to_mappo(scripted({})).step_wait(), RuntimeError, "step_async"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(make, error, words):
    with pytest.raises(error, match=words):
        make()


@pytest.mark.parametrize("key", ["won", "battle_won"])
def test_a_win_in_an_agents_own_info_counts(key):
    games = [lambda won=won: Reporting({"agent_1": {key: won}}) for won in (True, False)]
    view = to_mappo(me.make_vec(games, backend="serial"))
    view.reset()
    infos = [view.step(NOOPS)[4] for _ in range(3)][-1]
    view.close()
    assert [(team[0]["won"], team[0]["battles_won"]) for team in infos] == [(True, 1), (False, 0)]
