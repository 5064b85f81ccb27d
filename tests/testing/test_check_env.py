import contextlib
import itertools
import json
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings

import marl_envs as me
from marl_envs.cli import main
from marl_envs.testing import CheckError, FakeSMAC, check_env
from marl_envs.testing.strategies import environments
from marl_envs.wrappers import AgentID, LastAction, NormalizeObs, NormalizeReward, Opponents
from tests.testing import broken


class StuckMarine(FakeSMAC):
    def get_avail_actions(self):
        return [*super().get_avail_actions()[:2], [0] * 9]


class MasklessDead(FakeSMAC):
    def get_avail_actions(self):
        return [[0, *mask[1:]] for mask in super().get_avail_actions()]


class Unseedable(FakeSMAC):
    instances = itertools.count()

    def __init__(self):
        super().__init__(seed=next(self.instances))  # Each differs, yet the test repeats.

    def reset(self):
        return super().reset()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (broken.Narrow, r"agent 'right' has shape \(1,\), but \(4,\) is declared"),
        (broken.WideState, r"state has shape \(5,\), but \(2,\) is declared"),
        (broken.FractionalPixels, "declared dtype uint8 cannot hold"),
        (broken.NaNObservation, r"step 4 of episode \d, obs of agent 'left' holds NaN at \[2\]"),
        (broken.NaNState, "on step 2 .* state holds NaN"),
        (broken.NaNReward, "reward of agent 'right' holds NaN"),
        (broken.InfiniteReward, "reward of agent 'left' holds infinity"),
        (broken.EmptyMask, "on step 2 .* 'right' must act, but its action mask is empty"),
        (lambda: AgentID(me.make(broken.EmptyMask)), "action mask is empty"),
        (broken.EmptyHead, "on step 3 .* 'left' must act, but its action mask is empty"),
        (StuckMarine, "at the reset .* 'agent_2' must act, but its action mask is empty"),
        (broken.IgnoresSeed, "the seed is ignored.*obs differs at the reset"),
        (broken.SeedsItself, "the seed is ignored"),
        (broken.NoisySteps, "the seed is ignored.*reward differs"),
        (broken.SharesPlaces, "instances share state"),
        (broken.SharesGenerator, "instances share state"),
        (partial(lambda only: only, broken.Sound()), "instances share state"),
        (broken.Overruns, "past its stated limit of 5 steps"),
        (broken.Crashes, "failed in step: ZeroDivisionError"),
    ],
)
def test_an_error_raises_in_words_that_name_it(source, words):
    with pytest.raises(CheckError, match=words) as caught:
        check_env(source)
    assert len(caught.value.errors) == 1


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (broken.Doubles, "agent 'left' has dtype float64, but float32 is declared"),
        (broken.DoubleState, "the state has dtype float64, but float32 is declared"),
        (broken.OutOfBounds, "holds 12, outside its declared bounds [-10, 10]"),
        (broken.InfiniteObservation, "obs holds infinity"),
        (broken.AlwaysOneSeed, "seeds 0 and 100 gave the same trajectory"),
        (broken.Remembers, "reset leaves something of the last episode behind"),
        (Unseedable, "the simulator cannot be seeded"),
        (MasklessDead, "has an empty action mask as it leaves"),
        (broken.TerminatesAtLimit, "stated limit of 6 steps was terminated; if that is a time"),
        (broken.TerminatesAtUnstatedLimit, "terminated after exactly 6 steps"),
        (broken.Endless, "no episode ended in 150 steps"),
    ],
)
def test_a_doubt_is_listed_once(source, words):
    (doubt,) = check_env(source, max_steps=150)
    assert words in doubt


@pytest.mark.parametrize(
    "source",
    [
        broken.Sound,
        broken.EmptyLastMask,
        broken.UsesGlobalGenerator,
        FakeSMAC,
        lambda: AgentID(LastAction(me.make(FakeSMAC))),
    ],
)
def test_a_sound_environment_has_no_findings(source):
    assert check_env(source, max_steps=100) == []


@settings(max_examples=10)
@given(environments())
def test_generated_environments_have_no_errors(blueprint):
    assert not any("dtype" in d or "bounds" in d for d in check_env(blueprint, max_steps=20))


def test_a_reward_that_is_declared_shared_must_be_equal():
    class Unequal(broken.Sound):
        def pay(self, agent):
            return len(agent)

    with pytest.raises(CheckError, match=r"declared shared, but the agents got \[4.0, 5.0\]"):
        check_env(Unequal, shared_reward=True)


def test_an_error_carries_the_doubts_and_survives_pickling():
    both = type("Both", (broken.Doubles, broken.Overruns), {})
    with pytest.raises(CheckError, match=r"^error: .*limit.*\ndoubt: .*float64") as caught:
        check_env(both)
    assert pickle.loads(pickle.dumps(caught.value)).doubts == caught.value.doubts != []


@pytest.mark.parametrize("game", [broken.Sound, broken.SharesPlaces, broken.Crashes])
def test_every_instance_is_closed_and_at_most_two_are_open(game):
    open_now, counts = [], []

    class Counted(game):
        def __init__(self):
            super().__init__()
            open_now.append(self)
            counts.append(len(open_now))

        def close(self):
            open_now.remove(self)

    with contextlib.suppress(CheckError):
        check_env(Counted, max_steps=20)
    assert open_now == []
    assert max(counts) <= 2


def test_a_built_environment_is_checked_and_left_usable():
    with me.make(broken.Sound) as env:
        assert check_env(env) == ["no two instances were compared; pass a factory for that"]
        assert env.reset(seed=0).obs.shape == (2, 4)
    with pytest.raises(CheckError, match="seed is ignored"):
        check_env(broken.IgnoresSeed())


def test_the_callers_generator_is_left_alone():
    np.random.seed(3)
    check_env(broken.UsesGlobalGenerator, max_steps=20)
    assert np.random.random() == np.random.RandomState(3).random()


def test_bad_arguments_are_refused_by_name():
    with (
        me.make_vec(FakeSMAC, 2, backend="serial") as envs,
        pytest.raises(TypeError, match="batch"),
    ):
        check_env(envs)
    with pytest.raises(TypeError, match="already built"):
        check_env(FakeSMAC(), env_kwargs={"map_name": "8m"})
    with pytest.raises(ValueError, match="max_steps"):
        check_env(FakeSMAC, max_steps=0)
    with pytest.raises(ValueError, match="unknown id"):
        check_env("gym/CartPol")


def test_only_the_laws_need_hypothesis():
    script = """
import sys
sys.modules["hypothesis"] = None
from marl_envs.testing import FakeSMAC, check_env, check_laws
print(check_env(FakeSMAC, max_steps=70))
check_laws(FakeSMAC)
"""
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert run.stdout == "[]\n"
    assert "ImportError: hypothesis is not installed; install it with: pip" in run.stderr


@pytest.mark.parametrize(
    ("name", "code", "lines"),
    [
        ("gym/CartPole-v1", 0, ["gym/CartPole-v1 passed"]),
        (
            "gym/lbforaging:Foraging-5x5-2p-1f-v3",
            0,
            ["gym/lbforaging:Foraging-5x5-2p-1f-v3 passed"],
        ),
        ("tests.testing.broken:Doubles", 0, ["doubt: at the reset", "tests.testing"]),
        ("tests.testing.broken:Crashes", 1, ["error: after ", "tests.testing"]),
    ],
)
def test_the_command_prints_findings_and_fails_only_on_errors(name, code, lines, capsys):
    assert main(["check", name, "--steps", "60"]) == code
    printed = capsys.readouterr().out.splitlines()
    assert [line[: len(start)] for line, start in zip(printed, lines, strict=True)] == lines


def test_the_command_finds_a_factory_in_the_working_directory(tmp_path, monkeypatch, capsys):
    (tmp_path / "my_walkers.py").write_text("from tests.testing.broken import Sound as make_env")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert main(["check", "my_walkers:make_env", "-o", "stride=9", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["errors"] == []
    assert "outside its declared bounds" in result["doubts"][0]


@pytest.mark.parametrize(
    "name", ["no_such_module:make", "json:no_such_factory", "mpe2/simple_sprd"]
)
def test_a_wrong_name_gets_one_line(name, capsys):
    assert main(["check", name]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("marl-envs: error: ")


def test_a_mask_that_is_empty_only_on_an_opponents_turn_is_no_fault():
    def against_first_legal():
        game = me.make("pettingzoo/classic/tictactoe")
        return Opponents(game, {0: lambda step: step.avail_actions.argmax(-1)})

    assert not any("mask" in doubt for doubt in check_env(against_first_legal, max_steps=20))


def test_a_normalizer_is_not_taken_for_an_ignored_seed_and_keeps_its_statistics():
    def normalized(game=broken.Sound):
        return NormalizeObs(NormalizeReward(me.make(game)))

    assert check_env(normalized, max_steps=50) == []
    with normalized() as env:
        before = env.state_dict()
        assert len(check_env(env, max_steps=50)) == 1
        assert (env.state_dict(), env.frozen) == (before, False)
    with pytest.raises(CheckError, match="seed is ignored"):
        check_env(partial(normalized, broken.IgnoresSeed), max_steps=50)
