"""The usual way to batch SMAC-style environments: a process and a pipe for each."""

import multiprocessing
from collections.abc import Callable
from typing import Any

import numpy as np


def _serve(pipe: Any, factory: Callable[[], Any]) -> None:
    simulator = factory()
    simulator.reset()
    while (actions := pipe.recv()) is not None:
        reward, done, info = simulator.step(actions)
        if done:
            simulator.reset()
        seen = simulator.get_obs(), simulator.get_state(), simulator.get_avail_actions()
        pipe.send((*seen, reward, done, info))


class PlainVectorizer:
    """Pickles each environment's results, and stacks them. It checks nothing and has no finals."""

    def __init__(self, factory: Callable[[], Any], n_envs: int) -> None:
        context = multiprocessing.get_context("fork")
        self._pipes, self._processes = [], []
        for _ in range(n_envs):
            near, far = context.Pipe()
            self._pipes.append(near)
            self._processes.append(context.Process(target=_serve, args=(far, factory), daemon=True))
            self._processes[-1].start()
            far.close()

    def step(self, actions: Any) -> tuple[Any, ...]:
        for pipe, own in zip(self._pipes, actions, strict=True):
            pipe.send(own)
        *fields, infos = zip(*[pipe.recv() for pipe in self._pipes], strict=True)
        return (*map(np.array, fields), infos)

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.send(None)
        for process in self._processes:
            process.join()
