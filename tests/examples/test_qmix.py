import json
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

import marl_envs as me
from marl_envs.testing import Blueprint
from marl_envs.training import collect_episodes
from tests.optional import need
from tests.training.fuse import Fuse

pytestmark = pytest.mark.heavy


@pytest.fixture
def qmix():
    need("torch")
    return need("examples.qmix")


@pytest.mark.parametrize("options", [[], ["--vdn"]], ids=["qmix", "vdn"])
def test_qmix_finds_the_papers_values_in_the_two_step_game_and_vdn_settles_for_7(qmix, options):
    outcome = need("benchmarks.learning").two_step(0, "--steps", "6000", *options)
    assert outcome.holds, outcome.columns


def test_an_untrained_team_fails_the_two_step_claim(qmix):
    assert not need("benchmarks.learning").two_step(0, "--steps", "16").holds


def test_a_run_through_workers_is_repeatable_and_ends_with_json_and_a_curve(qmix, tmp_path, capsys):
    weights = []
    for _ in range(2):
        env = ["--env", "gym/lbforaging:Foraging-5x5-2p-1f-v3", "--n-envs", "2"]
        qmix.main([*env, "--steps", "150", "--eval-episodes", "4", "--out", str(tmp_path)])
        weights += [path.read_bytes() for path in tmp_path.glob("*.pt")]
    result = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert 150 <= result["steps"] < 250
    assert 0 <= result["eval_return"] <= 0.5
    assert need("imageio.v3").imread(result["curve"]).std() > 0
    assert weights[0] == weights[1]


@pytest.mark.parametrize(("limit", "value"), [(None, 1.5), (2, 2.0)], ids=["ends", "time limit"])
def test_values_bootstrap_at_a_time_limit_only(qmix, limit, value):
    # The first value is 1 + 0.5 * (1 + 0.5 * after), and `after` is 0 at an end, or else 2.
    class Constant:
        def agent(self, obs):
            return obs.new_zeros((*obs.shape[:3], 3)), None

        def __init__(self, by_time):
            self.by_time = need("torch").tensor(by_time)

        def mix(self, values, actions, state):
            return self.by_time[state[..., 0].long()]

    with me.make_vec(partial(Fuse, 9 if limit else 2, limit), 1) as envs:
        episodes = list(qmix.split(collect_episodes(envs, lambda step: [[0, 0]])))
    right, wrong = (Constant([0, first, 2 * (first - 1), 2.0]) for first in (value, 3.5 - value))
    assert qmix.td_loss(right, right, episodes, gamma=0.5) == 0
    assert qmix.td_loss(wrong, wrong, episodes, gamma=0.5) > 0


def test_the_policy_remembers_within_an_episode_and_forgets_between_them(qmix):
    with me.make_vec(partial(Fuse, 3), 2, backend="serial") as envs:
        team, _ = qmix.train(envs, qmix.parse(["--steps", "1"]))
        memories = []
        team.agent.register_forward_hook(lambda _, __, out: memories.append(out[1].clone()))
        policy, first = team.policy(), envs.reset()
        for done in ([True, True], [False, False], [True, False]):
            policy(first.replace(done=np.array(done)))
    start, second, third = (memory.reshape(2, -1) for memory in memories)
    assert not second[0].allclose(start[0])
    assert third[0].allclose(start[0])
    assert not third[1].allclose(start[1])


def test_training_keeps_to_masks_with_deaths_turns_and_unequal_agents(qmix):
    spec = me.Spec(
        agent_names=["a", "b"],
        observation_spaces=[spaces.Box(0, 9, (n,), np.int32) for n in (2, 3)],
        action_spaces=[spaces.Discrete(3), spaces.Discrete(5)],
    )
    game = Blueprint(spec, masks=True, deaths=True, turn_based=True)
    with me.make_vec(game, 4, backend="serial") as envs:  # A masked action would raise.
        team, _ = qmix.train(envs, qmix.parse(["--steps", "100", "--anneal-steps", "50"]))
    assert all(parameter.isfinite().all() for parameter in team.parameters())


def test_aborted_episodes_are_replayed_without_their_last_transition(qmix):
    with me.make_vec([partial(Fuse, 4, fails_at=at) for at in (1, 3)], backend="serial") as envs:
        (kept,) = qmix.split(collect_episodes(envs, lambda step: [[0, 0]] * 2))
    assert kept["obs"][:, 0, 0].tolist() == [1, 2, 3]
    assert kept["terminated"].tolist() == [False, False]


def test_bad_settings_are_refused_by_name(qmix, capsys):
    with pytest.raises(SystemExit, match="one discrete action"):
        qmix.main(["--env", "gym/Pendulum-v1", "--n-envs", "1"])
    with pytest.raises(SystemExit):
        qmix.main(["--steps", "0"])
    assert "--steps must be at least 1" in capsys.readouterr().err
