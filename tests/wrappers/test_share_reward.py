from functools import partial

import numpy as np
import pytest

from marl_envs.wrappers import ShareReward
from tests.wrappers.games import game, side_by_side


@pytest.mark.parametrize("weight", [0, 0.25, 1])
@pytest.mark.parametrize(("mode", "divisor"), [("sum", 1), ("mean", 3)])
def test_every_slot_gets_its_mix_of_own_and_team_rewards(mode, divisor, weight):
    wrapper, played = side_by_side(game(), partial(ShareReward, mode=mode, team_weight=weight))
    assert wrapper.spec.shared_reward == (weight == 1)
    for _, bare, shared in played:
        for row, rewards in enumerate(bare.reward.tolist()):
            team = sum(rewards) / divisor
            expected = [weight * team + (1 - weight) * own for own in rewards]
            assert shared.reward[row] == pytest.approx(expected, abs=1e-6)
            assert shared.final.reward[row] == pytest.approx(expected, abs=1e-6)
            counted = team if weight == 1 else sum(expected)
            assert shared.team_reward[row] == pytest.approx(counted, abs=1e-6)


@pytest.mark.parametrize("weight", [0.5, 1])
def test_a_reward_that_is_shared_already_is_not_multiplied(weight):
    _, played = side_by_side(game(shared_reward=True), partial(ShareReward, team_weight=weight))
    for _, bare, shared in played:
        np.testing.assert_array_equal(shared.reward, bare.reward)
        np.testing.assert_array_equal(shared.team_reward, bare.team_reward)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"mode": "mix"}, "pass team_weight"), ({"team_weight": 1.5}, "from 0 to 1")],
)
def test_an_unknown_mix_is_refused(arguments, message):
    with game()() as env, pytest.raises(ValueError, match=message):
        ShareReward(env, **arguments)
