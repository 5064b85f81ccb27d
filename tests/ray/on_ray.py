"""A pytest plugin under which every batch that asks for processes runs on Ray instead."""

import dataclasses

import pytest

from marl_envs.vector.launch import Plan
from tests.ray.guards import head_node


@pytest.fixture(scope="session", autouse=True)
def ray():
    start = Plan.start

    def start_on_ray(plan, host_for):
        return start(
            plan if plan.in_process else dataclasses.replace(plan, backend="ray"), host_for
        )

    with head_node() as ray, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Plan, "start", start_on_ray)
        yield ray
