"""A cluster that loses a node. test_ray.py runs this inside the guards."""

import os

import numpy as np
import psutil

import marl_envs as me
from marl_envs.training import RandomPolicy
from tests.faults.processes import is_running, wait_until
from tests.ray.guards import head_node, second_node
from tests.steps import assert_same_step


def located_spread():
    from mpe2 import all_modules

    (module,) = (m for name, m in all_modules.mpe_environments.items() if "spread" in name)
    simulator = module.parallel_env()
    simulator.network = os.readlink("/proc/self/ns/net")
    return simulator


def test_a_run_goes_on_after_losing_a_node():
    here = os.readlink("/proc/self/ns/net")
    with head_node(reachable=True) as ray, second_node(ray) as node:
        wait_until(lambda: ray.cluster_resources().get("CPU") == 4)
        with (
            me.make_vec(located_spread, 8, backend="ray", timeout=30, max_restarts=2) as envs,
            me.make_vec(located_spread, 8, backend="serial") as calm,
        ):
            far = np.array(envs.get_attr("network")) != here
            assert far.sum() == 4
            policy, step = RandomPolicy(envs.spec, 0), envs.reset(seed=0)
            assert_same_step(step, calm.reset(seed=0))
            n_episodes = np.zeros(8, int)
            for t in range(90):
                if t == 30:
                    doomed = [p.pid for p in psutil.Process(node.pid).children(recursive=True)]
                    node.kill()
                    wait_until(lambda pids=doomed: not any(map(is_running, pids)))
                actions, before = policy(step), step
                step, expected = envs.step(actions), calm.step(actions)
                kept = ~far if t >= 30 else slice(None)
                assert_same_step(step[kept], expected[kept])
                assert step.aborted.tolist() == (far & (t == 30)).tolist()
                np.testing.assert_array_equal(
                    step.final.obs[step.aborted], before.obs[step.aborted]
                )
                n_episodes += step.done & ~step.aborted
            assert n_episodes.tolist() == [3] * 8
            assert envs.get_attr("network") == [here] * 8
