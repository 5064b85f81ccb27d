import importlib.util

import gymnasium
import pytest

import marl_envs as me


def test_an_object_of_no_family_is_told_what_was_looked_for():
    with pytest.raises(TypeError) as caught:
        me.adapt(object())
    for member in ("get_env_info", "possible_agents", "agent_iter", "gymnasium.Env", "as lists"):
        assert member in str(caught.value)


def test_another_librarys_batch_is_not_taken_for_one_player():
    with pytest.raises(TypeError, match="no known family"):
        me.adapt(gymnasium.make_vec("CartPole-v1", 2))


@pytest.mark.parametrize(
    ("env_id", "module", "line"),
    [
        ("mpe2/simple_spread", "mpe2", "pip install mpe2"),
        ("vmas/balance", "vmas", "pip install vmas"),
        ("gym/lbforaging:Foraging-8x8-2p-2f-v3", "lbforaging", "pip install lbforaging"),
        ("gym/catanatron_gym:catanatron", "catanatron_gym", "--no-deps catanatron catanatron-gym"),
        ("gym/my_lab:Maze-v0", "my_lab", "its own documentation"),
    ],
)
def test_a_missing_package_gives_its_install_line(monkeypatch, env_id, module, line):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name == module else find_spec(name)
    )
    with pytest.raises(ImportError, match=line):
        me.make_vec(env_id, 2)


def test_an_unknown_gymnasium_id_gives_the_nearest():
    with pytest.raises(ValueError, match="gym/CartPole-v1"):
        me.make("gym/Cartpol-v1")
