import numpy as np
import pytest

import marl_envs as me
from marl_envs.testing import FakeSMAC
from tests.steps import play

SIZES = {
    "3m": (3, 30, 48, 9, 60),
    "8m": (8, 80, 168, 14, 120),
    "2s3z": (5, 80, 120, 11, 120),
    "3s5z": (8, 128, 216, 14, 150),
    "5m_vs_6m": (5, 55, 98, 12, 70),
    "MMM2": (10, 176, 322, 18, 180),
    "27m_vs_30m": (27, 285, 1170, 36, 180),
    "protoss_5_vs_5": (5, 92, 130, 11, 200),
    "terran_5_vs_5": (5, 82, 120, 11, 200),
    "zerg_5_vs_5": (5, 82, 120, 11, 200),
}
STOP, EAST = 1, 4


@pytest.mark.parametrize("name", FakeSMAC.MAP_NAMES)
def test_each_map_has_the_real_sizes(name):
    with me.adapt(FakeSMAC(name)) as env:
        step = play(env, 3)[-1]
    sizes = *step.obs.shape, *step.state.shape, step.avail_actions.shape[1], env.spec.episode_limit
    assert sizes == SIZES[name]


def test_the_dead_see_nothing_and_only_they_may_take_action_0():
    with me.make(FakeSMAC) as env:
        steps = play(env, 150)
    assert any(step.terminated.any() and not step.done for step in steps)
    for step in steps:
        dead = step.avail_actions[:, 0]
        assert not step.obs[dead].any()
        assert not step.avail_actions[dead, 1:].any()
        assert step.done or (dead == ~step.alive).all()
        assert step.info.get("dead_allies", 0) == dead.sum()


def test_focused_fire_wins_and_earns_twenty():
    fake, total, done = FakeSMAC(seed=0), 0.0, False
    fake.reset()
    assert not np.array(fake.get_avail_actions())[:, 6:].any(), "no enemy is in range yet"
    while not done:
        masks = fake.get_avail_actions()
        actions = [next(a for a in (6, 7, 8, EAST, STOP, 0) if mask[a]) for mask in masks]
        reward, done, info = fake.step(actions)
        total += reward
    assert (info["battle_won"], info["dead_enemies"]) == (True, 3)
    assert total == pytest.approx(20)
    assert fake.get_stats()["win_rate"] == 1


def test_its_time_limit_looks_like_a_termination_until_it_is_adapted():
    fake = FakeSMAC(episode_limit=1)
    fake.reset()
    assert fake.step([STOP] * 3) == (
        0,
        True,
        {"battle_won": False, "dead_allies": 0, "dead_enemies": 0},
    )
    with me.adapt(fake) as env:
        env.reset()
        assert env.step([STOP] * 3).team_truncated
    assert fake.get_stats()["timeouts"] == 2


def test_misuse_is_refused():
    with pytest.raises(ValueError, match="no map '4m'; it has 3m, 8m"):
        FakeSMAC("4m")
    fake = FakeSMAC()
    with pytest.raises(RuntimeError, match="call reset"):
        fake.step([STOP] * 3)
    fake.reset()
    with pytest.raises(ValueError, match="agent 1 cannot take action 0"):
        fake.step([STOP, 0, STOP])
    with pytest.raises(ValueError, match="2 actions for 3 agents"):
        fake.step([STOP] * 2)
