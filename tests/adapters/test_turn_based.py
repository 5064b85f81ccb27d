import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces

import marl_envs as me
from tests.adapters import direct
from tests.adapters.comparing import compare, compare_adapted, endings
from tests.optional import need
from tests.steps import assert_same_play, play


class FakeCards(pettingzoo.AECEnv):
    """Each pays 1 to join. Every move pays everyone; a moves twice running; b drops out early."""

    possible_agents = ["a", "b", "c"]
    metadata = {}
    order = "aabcbcac"

    def observation_space(self, agent):
        return spaces.Box(0, 99, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def observe(self, agent):
        return [self.t + 1]

    def reset(self, seed=None, options=None):
        self.t, self.agents, self.agent_selection = 0, list("abc"), "a"
        self.rewards = dict.fromkeys("abc", 0)
        self._cumulative_rewards = dict.fromkeys("abc", -1)
        self.terminations = dict.fromkeys("abc", False)
        self.truncations = dict.fromkeys("abc", False)
        self.infos = {agent: {} for agent in "abc"}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        self.t += 1
        self._cumulative_rewards[mover] = 0
        self.rewards = {agent: self.t * 10 ** "abc".index(agent) for agent in self.agents}
        self._accumulate_rewards()
        if self.t == 5:
            self.terminations["b"], self.infos["b"] = True, {"folded": True}
        self.truncations = dict.fromkeys(self.agents, self.t == 7)
        self.agent_selection = self.order[self.t]
        return self._deads_step_first()


def test_a_step_is_one_move_and_a_retirement_is_none():
    steps = play(me.adapt(FakeCards()), 7)
    assert "".join("abc"[step.acting.argmax()] for step in steps[:-1]) == "aabcbca"
    assert all(step.acting.sum() == 1 for step in steps)
    assert [step.alive[1] for step in steps] == [True] * 5 + [False] * 3
    assert [step.obs[1, 0] for step in steps[4:]] == [5, 6, 0, 0]
    assert steps[5].terminated.tolist() == [False, True, False]
    assert steps[5].info["b"] == {"folded": True}
    assert steps[7].truncated.tolist() == [True, False, True]
    assert [bool(step.done) for step in steps] == [False] * 7 + [True]


def test_a_snapshot_keeps_whose_turn_it_is_and_what_is_owed():
    env = me.adapt(FakeCards())
    env.reset()
    snapshot, plays = env.snapshot(), []
    for _ in range(2):
        plays.append([env.restore(snapshot)] + [env.step([0, 0, 0]) for _ in range(7)])
    assert_same_play(*plays)
    assert plays[1][1].reward.tolist() == [0, 9, 99]


def returns_by_last(game, moves):
    """Each agent's return as PettingZoo's own loop counts it."""
    totals = dict.fromkeys(game.possible_agents, 0.0)
    for agent in game.agent_iter():
        _, reward, terminated, truncated, _ = game.last()
        totals[agent] += reward
        game.step(None if terminated or truncated else moves.pop(0))
    return list(totals.values())


def assert_no_reward_is_lost(build, seed):
    env, rng = me.adapt(build()), np.random.default_rng(seed)
    step, moves, total = env.reset(seed=seed), [], 0
    while not step.done:
        moves.append(int(rng.choice(np.flatnonzero(step.avail_actions[step.acting][0]))))
        step = env.step(np.where(step.acting, moves[-1], -99))
        total += step.reward
    game = build()
    game.reset(seed=seed)
    np.testing.assert_allclose(total, returns_by_last(game, moves), rtol=1e-5)
    assert not moves


def test_no_reward_is_lost_between_an_agents_turns():
    assert_no_reward_is_lost(FakeCards, seed=0)


def test_a_game_that_never_retires_an_agent_is_an_error_and_no_hang():
    game = FakeCards()
    game._was_dead_step = lambda action: None
    with pytest.raises(me.EnvError, match="the turn stays with 'b'"):
        play(me.adapt(game), 5)


class ReseededEachGame(direct.TurnBased):
    """Hanabi deals from fresh entropy at an unseeded reset, and overflows on a 32-bit seed."""

    def reset(self, seed):
        return super().reset(int(np.random.randint(2**31)) if seed is None else seed % 2**31)


def check_classic(name, kwargs, n_steps):
    def build():
        return pettingzoo.make("aec", f"classic/{name}", **kwargs)

    def player():
        kind = ReseededEachGame if name == "hanabi" else direct.TurnBased
        return kind(build(), has_state=False)

    source = f"pettingzoo/classic/{name}"
    _, finals = compare(source, player, n_steps, env_kwargs=kwargs)
    assert endings(finals) == {"terminated"}
    compare_adapted(build, player, 12)
    assert_no_reward_is_lost(build, seed=1)


def test_tictactoe_equals_direct_play():
    check_classic("tictactoe", {}, 30)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "kwargs", "n_steps"),
    [
        ("connect_four", {}, 60),
        ("go", {"board_size": 5}, 150),
        ("hanabi", {"players": 3}, 70),
        ("leduc_holdem", {}, 30),
        ("texas_holdem", {"num_players": 3}, 40),
        ("texas_holdem_no_limit", {}, 30),
    ],
)
def test_classic_games_equal_direct_play(name, kwargs, n_steps):
    for module in ("chess", "rlcard", "shimmy", "pyspiel"):
        need(module)
    check_classic(name, kwargs, n_steps)


@pytest.mark.heavy
def test_chess_equals_direct_play():
    chess = need("chess")

    class Endgame(pettingzoo.utils.BaseWrapper):
        """Eight moves short of the fifty-move rule, for a random game takes hundreds."""

        def reset(self, seed=None, options=None):
            super().reset(seed, options)
            self.unwrapped.board = chess.Board("4k2r/8/8/8/8/8/8/R3K3 w - - 92 80")

    def build():
        return Endgame(pettingzoo.make("aec", "classic/chess"))

    def player():
        return direct.TurnBased(build(), has_state=False)

    assert endings(compare(build, player, 20)[1]) == {"terminated"}
    assert me.make("pettingzoo/classic/chess").reset().avail_actions.sum(axis=1).tolist() == [20, 1]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "kwargs", "n_steps", "end"),
    [
        ("classic/rps", {"max_cycles": 3}, 14, "truncated"),
        ("butterfly/knights_archers_zombies", {"spawn_delay": 2, "max_zombies": 20}, 800, "death"),
    ],
)
def test_a_simultaneous_game_that_is_handed_over_in_turns_is_played_so(name, kwargs, n_steps, end):
    need("pymunk")

    def build():
        return pettingzoo.make("aec", name, **kwargs)

    def player():
        return direct.TurnBased(build(), has_state=name != "classic/rps")

    _, finals = compare(build, player, n_steps, backends=["serial"])
    assert end in endings(finals)
    assert_no_reward_is_lost(build, seed=2)
