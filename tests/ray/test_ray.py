import subprocess
import sys

import pytest

import marl_envs as me
from tests.optional import need
from tests.ray.guards import ROOT, can_isolate, run_isolated

SUITES = {
    "one node": "-p tests.ray.on_ray tests/ray/inside_one_node.py",
    "two nodes": "tests/ray/inside_two_nodes.py",
    "wrong data": "-p tests.ray.on_ray tests/faults/test_wrong_data.py",
    "failures": "-p tests.ray.on_ray tests/faults/test_failures.py",
    "restarts": "-p tests.ray.on_ray tests/faults/test_restarts.py",
    "state machine": "-p tests.ray.on_ray tests/laws/test_state_machine.py",
}


@pytest.mark.heavy
@pytest.mark.timeout(1500)
@pytest.mark.parametrize("suite", SUITES)
def test_on_a_guarded_cluster(suite):
    need("ray")
    if not can_isolate():
        pytest.skip("Ray is never started without network namespaces")
    arguments = ["-m", "pytest", "-q", "-p", "no:cacheprovider", *SUITES[suite].split()]
    result = run_isolated(*arguments, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.heavy
def test_without_a_cluster_none_is_started():
    need("ray")
    if not can_isolate():
        pytest.skip("a failure of this test would start Ray")
    # Should the backend ever try, it finds nothing to call.
    code = "import ray, marl_envs as me; ray.init = ray._private.worker.init = None\n"
    code += "me.make_vec('gym/CartPole-v1', 2, backend='ray')"
    assert (
        "call ray.init(address=...) first"
        in run_isolated("-c", code, capture_output=True, text=True).stderr
    )


def test_the_guards_refuse_outside_their_namespaces():
    code = "import sys; sys.modules['ray'] = None\n"  # Should they fail, Ray still cannot start.
    code += "from tests.ray import guards; guards._ip = lambda command: ''; guards._guarded_ray()"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert "only inside run_isolated" in result.stderr


def test_ray_options_need_the_ray_backend():
    with pytest.raises(ValueError, match="need backend='ray'"):
        me.make_vec("gym/CartPole-v1", 2, ray_options={"num_cpus": 1})
