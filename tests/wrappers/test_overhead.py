import pytest

from benchmarks.wrapper_overhead import WRAPPERS, lines_added
from marl_envs.wrappers import Wrapper
from tests.wrappers.games import NESTED, endless


@pytest.mark.parametrize("name", WRAPPERS)
def test_no_wrapper_loops_over_environments_on_an_ordinary_step(name):
    few, many = (lines_added(WRAPPERS[name], n_envs, endless(obs=NESTED)) for n_envs in (2, 7))
    assert few == many > 0


def test_the_count_of_lines_would_show_a_loop():
    class Looping(Wrapper):
        def on_step(self, step, actions, env_ids):
            for _ in env_ids:
                pass
            return step

    assert lines_added(Looping, 7, endless()) > lines_added(Looping, 2, endless())
