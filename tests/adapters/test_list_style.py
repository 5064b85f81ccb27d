from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces

import marl_envs as me
from marl_adapters import ListStyleAdapter
from marl_adapters.old_spaces import as_gymnasium
from tests.adapters import direct
from tests.adapters.comparing import compare, compare_adapted, endings
from tests.optional import need
from tests.steps import assert_same_play, play


class MultiDiscrete:
    """Inclusive bounds and no nvec, as in the first MPE's class of this name."""

    def __init__(self, bounds):
        self.low, self.high = np.transpose(bounds)


class FakeParticles:
    """The first MPE's habits: float64, the global generator, actions that it scales in place."""

    def __init__(self, discrete_action=True, discrete_action_input=False, world_length=4):
        self.discrete_action_input, self.world_length = discrete_action_input, world_length
        self.observation_space = [spaces.Box(-np.inf, np.inf, (n,)) for n in (2, 3)]
        self.action_space = [spaces.Discrete(3), MultiDiscrete([[0, 4], [0, 1]])]
        if not discrete_action:
            self.action_space = [spaces.Box(-1, 1, (2,)), spaces.Box(0, 1, (3,))]

    def reset(self):
        self.t, self.positions = 0, [np.random.uniform(-1, 1, n) for n in (2, 3)]
        return self.positions

    def step(self, actions):
        self.t += 1
        self.received = [np.copy(action) for action in actions]
        for position, action in zip(self.positions, actions, strict=True):
            action *= 5
            position += np.ravel(action) @ np.arange(1, np.size(action) + 1) + np.random.randn()
        rewards = [position[0] for position in self.positions]
        return self.positions, rewards, [self.t == self.world_length] * 2, {"n": [{}, {}]}


@pytest.mark.parametrize(
    ("kwargs", "backends"),
    [
        ({}, ["serial", "process"]),
        ({"discrete_action_input": True}, ["serial"]),
        ({"discrete_action": False}, ["serial"]),
    ],
    ids=["one-hot", "indices", "continuous"],
)
def test_arrays_equal_direct_play(kwargs, backends):
    def player():
        return direct.OldGym(
            FakeParticles(**kwargs), team=True, one_hot=not kwargs, timed_out=lambda _, n: n == 4
        )

    spec, finals = compare(FakeParticles, player, 9, backends=backends, env_kwargs=kwargs)
    assert (endings(finals), spec.episode_limit) == ({"truncated"}, 4)
    compare_adapted(lambda: FakeParticles(**kwargs), player, 5)


def received(simulator, actions, **kwargs):
    env = ListStyleAdapter(simulator, **kwargs)
    env.reset()
    env.step(actions)
    return [own.tolist() for own in simulator.received]


def test_heads_arrive_one_hot_and_joined_or_as_indices_from_their_low_bound():
    simulator = FakeParticles()
    simulator.action_space[1] = MultiDiscrete([[1, 3], [0, 1]])
    assert received(simulator, [[2, 0], [0, 1]]) == [[0, 0, 1], [1, 0, 0, 0, 1]]
    assert received(simulator, [[2, 0], [0, 1]], one_hot=False) == [2, [1, 1]]


def test_a_move_and_a_message_that_are_continuous_arrive_as_one_vector():
    simulator = FakeParticles()
    simulator.action_space = [spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Box(0, 1, (1,))])] * 2
    actions = {"0": [[0.5, -0.5], [0, 1]], "1": [[0.25], [1]]}
    assert received(simulator, actions) == [[0.5, -0.5, 0.25], [0, 1, 1]]


class FakeLab:
    """Indices with no switch that says so, rewards in columns, an info for each agent."""

    observation_space = [spaces.Box(0, 9, (1,))] * 2
    action_space = [spaces.Discrete(2)] * 2

    def seed(self, seed):
        self.seeded = seed

    def reset(self, level=0):
        self.t = level
        return [[self.t]] * 2

    def step(self, actions):
        self.t += 1
        rewards = [[[1.0, 2.0][action]] for action in actions]
        infos = [{"t": self.t}, {"action_mask": [0, 1]}]
        return [[self.t]] * 2, rewards, [self.t >= 1, self.t >= 3], infos


def test_a_simulator_that_chokes_on_one_hot_actions_is_told_the_cure():
    env = me.adapt(FakeLab())
    env.reset()
    with pytest.raises(me.EnvError, match="one_hot=False"):
        env.step([0, 1])


def test_agents_end_one_by_one_and_keep_their_own_infos():
    env = ListStyleAdapter(FakeLab(), one_hot=False)
    env.reset(seed=7)
    steps = [env.step([1, 1]) for _ in range(3)]
    assert env.get_attr("seeded") == 7
    assert [step.terminated.tolist() for step in steps] == [[1, 0], [0, 0], [0, 1]]
    assert [bool(step.done) for step in steps] == [False, False, True]
    assert [step.reward.tolist() for step in steps] == [[2, 2], [1, 2], [1, 2]]
    assert steps[1].info == {"agent_0": {"t": 2}, "agent_1": {"action_mask": [0, 1]}}
    assert steps[1].avail_actions.tolist() == [[True, False], [False, True]]


def test_a_simulator_that_is_never_done_can_be_given_a_limit():
    steps = play(ListStyleAdapter(FakeParticles(world_length=None), episode_limit=3), 3)
    assert [bool(step.team_truncated) for step in steps] == [False, False, False, True]
    assert not any(step.done for step in play(me.adapt(FakeParticles(world_length=None)), 30))
    with pytest.raises(ValueError, match="episode_limit must be a whole number"):
        ListStyleAdapter(FakeParticles(), episode_limit=0)


def test_options_become_the_keywords_that_reset_takes():
    with pytest.warns(UserWarning, match="takes no .'colour'."):
        step = me.adapt(FakeLab()).reset(options={"level": 5, "colour": "red"})
    assert step.obs.tolist() == [[5], [5]]


def test_a_declared_team_reward_is_counted_once_and_adversaries_are_a_group():
    class Team(FakeParticles):
        shared_reward = True
        agents = [SimpleNamespace(adversary=True), SimpleNamespace(adversary=False)]

        def step(self, actions):
            obs, _, done, info = super().step(actions)
            return obs, [[3.0]] * 2, done, info

    env = me.adapt(Team())
    assert (env.spec.shared_reward, env.spec.groups) == (True, {"adversary": (0,), "agent": (1,)})
    assert play(env, 1)[-1].team_reward == 3


def test_five_values_and_an_info_at_reset_are_understood():
    class Modern(FakeParticles):
        def reset(self, seed=None):
            return super().reset(), {"seed": seed}

        def step(self, actions):
            obs, rewards, done, info = super().step(actions)
            return obs, rewards, done, False, info

    steps = play(me.adapt(Modern()), 4, seed=5)
    assert steps[0].info == {"seed": 5}
    assert steps[-1].team_terminated


def test_a_step_of_another_form_is_explained():
    simulator = FakeParticles()
    simulator.step = lambda actions: (0, False)
    with pytest.raises(me.EnvError, match=r"must give \(obs, reward, done, info\)"):
        play(me.adapt(simulator), 1)


def test_a_seed_repeats_without_a_seed_method():
    env = me.adapt(FakeParticles())
    assert_same_play(play(env, 9, seed=1), play(env, 9, seed=1))


def old_cartpole():
    import gym

    return gym.wrappers.TimeLimit(gym.make("CartPole-v1").unwrapped, 18)


@pytest.mark.heavy
def test_cartpole_of_the_old_gym_equals_direct_play():
    need("gym")
    spec, finals = compare(old_cartpole, lambda: direct.OldGym(old_cartpole()), 120)
    assert (endings(finals), spec.episode_limit) == ({"terminated", "truncated"}, 18)


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["Pendulum-v1", "FrozenLake-v1"])
def test_other_spaces_of_the_old_gym_equal_direct_play(name):
    gym = need("gym")
    compare_adapted(lambda: gym.make(name), lambda: direct.OldGym(gym.make(name)), 205)


@pytest.mark.heavy
def test_every_space_of_the_old_gym_keeps_its_members():
    def nest(module):
        pixels = module.Box(0, 255, (2, 3), np.uint8)
        choices = [
            module.Discrete(3, start=-1),
            module.MultiDiscrete([2, 5]),
            module.MultiBinary(4),
        ]
        return module.Dict({"pixels": pixels, "choices": module.Tuple(choices)})

    assert as_gymnasium(nest(need("gym").spaces)) == nest(spaces)
