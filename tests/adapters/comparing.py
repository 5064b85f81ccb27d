"""Comparing a batch with bare simulators that are given the same seeds and actions.

The expected arrays are worked out here from the step contract, with none of the library's code.
"""

import copy
import random

import numpy as np

import marl_envs as me
from tests.adapters.direct import heads

SEEDS = [3, 2**32 - 14]  # A batch derives seeds of up to 32 bits.


def compare(source, direct, n_steps, *, backends=("serial", "process"), env_kwargs=None):
    """Check every array of a batch of ``source``, on each backend, against ``direct()``.

    Gives the spec, and each environment's expected steps as they were before any reset.
    """
    plays = [record(direct, seed, n_steps) for seed in SEEDS]
    for backend in backends:
        with me.make_vec(
            source, len(SEEDS), env_kwargs=env_kwargs, backend=backend, n_workers=1
        ) as envs:
            step = envs.reset(seed=SEEDS)
            for row, (first, _) in enumerate(plays):
                assert_matches(step[row], first, f"{backend}, row {row}, reset")
            for t, moves in enumerate(zip(*(moves for _, moves in plays), strict=True)):
                step = envs.step(np.stack([actions for actions, _, _ in moves]))
                for row, (_, final, after) in enumerate(moves):
                    assert_matches(step.final[row], final, f"{backend}, row {row}, final {t}")
                    assert_matches(step[row], after, f"{backend}, row {row}, step {t}")
    finals = [final for _, moves in plays for _, final, _ in moves]
    assert all(any(final["done"] for _, final, _ in moves[:-1]) for _, moves in plays), (
        "an environment never went past an episode's end"
    )
    return envs.spec, finals


def compare_adapted(build, direct, n_steps):
    """Check every array of ``adapt(build())``, which is reset by hand."""
    first, moves = record(direct, SEEDS[0], n_steps)
    with me.adapt(build()) as env:
        assert_matches(env.reset(seed=SEEDS[0]), first, "reset")
        for t, (actions, final, after) in enumerate(moves):
            assert_matches(env.step(actions), final, f"step {t}")
            if final["done"]:
                scene = {name: after[name] for name in first}
                assert_matches(env.reset(), scene, f"reset after step {t}")


def endings(finals):
    """Which kinds of end some steps hold, so that a test can show that it met them."""
    kinds = set()
    for final in finals:
        if final["done"]:
            kinds.add("truncated" if final["truncated"].any() else "terminated")
        elif final["terminated"].any():
            kinds.add("death")
    return kinds


def assert_matches(step, expected, where):
    for name, wanted in expected.items():
        found = getattr(step, name)
        if name == "info" or wanted is None:
            np.testing.assert_equal(found, wanted, f"{where}: {name}")
            continue
        if not isinstance(wanted, dict):
            found, wanted = {"": found}, {"": wanted}
        assert found.keys() == wanted.keys(), f"{where}: {name}"
        for key, array in wanted.items():
            # The first test is the quick one, and the second explains.
            if found[key].dtype != array.dtype or not np.array_equal(found[key], array):
                message = f"{where}: {name} {key}"
                np.testing.assert_array_equal(found[key], array, message, strict=True)


def record(direct, seed, n_steps):
    """Play at random, giving the first scene and ``(actions, final, after any reset)`` a step."""
    outer = np.random.get_state(), random.getstate()
    player, rng = direct(), np.random.default_rng(seed)
    np.random.seed(seed)
    random.seed(seed)
    book = _Book(player)
    first = scene = book.begin(player.reset(seed))
    moves = []
    for _ in range(n_steps):
        native, padded = _choose(player, scene, rng)
        scene = final = book.advance(player.step(native))
        if final["done"]:
            scene = final | book.begin(player.reset(None))
        moves.append((padded, final, scene))
    getattr(player.simulator, "close", tuple)()
    np.random.set_state(outer[0])
    random.setstate(outer[1])
    return first, moves


def _choose(player, scene, rng):
    native, padded = {}, []
    for slot, (name, space) in enumerate(zip(player.names, player.action_spaces, strict=True)):
        if sizes := heads(space):
            masks = np.split(scene["avail_actions"][slot], np.cumsum(_widths(player))[:-1])
            own = np.array([rng.choice(np.flatnonzero(mask)) for mask in masks[: len(sizes)]])
            action = int(own[0]) if type(space).__name__ == "Discrete" else own
        else:
            own = action = rng.uniform(space.low, space.high).astype(space.dtype)
        padded.append(np.ravel(own).copy())
        if scene["acting"][slot]:
            native[name] = action
    indices = all(type(space).__name__ == "Discrete" for space in player.action_spaces)
    return native, _stack(padded)[:, 0] if indices else _stack(padded)


def _widths(player):
    return _stack([np.array(heads(space), int) for space in player.action_spaces]).max(axis=0)


def _stack(arrays):
    shape = np.max([array.shape for array in arrays], axis=0).astype(int)
    stacked = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for target, array in zip(stacked, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return stacked


def _as_stored(value, dtype):
    return np.array(value, np.float32 if np.dtype(dtype).kind == "f" else dtype)


def _leaves(space, value):
    """One agent's arrays by key; zeros for an agent that observes nothing."""
    kind = type(space).__name__
    if kind == "Dict" and "action_mask" in space.spaces:
        return _leaves(space["observation"], value)
    if kind == "Dict":
        return {key: _leaves(space[key], value and value[key])[""] for key in space.spaces}
    if kind == "Discrete":
        return {"": (np.arange(space.n) == value).astype(np.float32)}
    return {"": _as_stored(np.zeros(space.shape) if value is None else value, space.dtype)}


class _Book:
    """Who is in the game, and what the contract makes of each report."""

    def __init__(self, player):
        self.player = player

    def begin(self, report):
        self.playing = set(report.obs)
        return self._scene(report, self.playing, self.playing, done=False)

    def advance(self, report):
        present = self.playing | (set(report.obs) - report.terminated - report.truncated)
        terminated = present & report.terminated
        truncated = (present & report.truncated) - terminated
        self.playing = present - terminated - truncated
        reward = [report.reward.get(name, 0) for name in self.player.names]
        return self._scene(report, present, present - terminated, done=not self.playing) | {
            "reward": np.array(reward, np.float32),
            "terminated": self._flags(terminated),
            "truncated": self._flags(truncated),
            "done": np.bool_(not self.playing),
            "aborted": np.False_,
        }

    def _scene(self, report, present, alive, done):
        player = self.player
        seen = [
            _leaves(space, report.obs.get(name) if name in present else None)
            for name, space in zip(player.names, player.observation_spaces, strict=True)
        ]
        obs = {key: _stack([own[key] for own in seen]) for key in seen[0]}
        if player.has_state:
            try:
                state = player.state()
            except Exception:
                if not done:
                    raise
            else:
                self.state = _as_stored(state, np.asarray(state).dtype)
        else:
            self.state = np.concatenate([leaf.ravel() for own in seen for leaf in own.values()])
        return {
            "obs": obs.get("", obs),
            "state": self.state,
            "avail_actions": self._masks(report, present, alive),
            "alive": self._flags(alive),
            "acting": self._flags(alive & {report.mover} if player.turn_based else alive),
            "info": copy.deepcopy(report.info),
        }

    def _masks(self, report, present, alive):
        widths, rows = _widths(self.player), []
        if not len(widths):
            return None
        for name, space in zip(self.player.names, self.player.action_spaces, strict=True):
            sizes = heads(space) + [0] * len(widths)
            parts = [np.arange(width) < size for width, size in zip(widths, sizes, strict=False)]
            if name in present and name in report.masks:
                parts[0][: sizes[0]] = report.masks[name]
            elif name not in alive:
                parts = [np.zeros(width, bool) for width in widths]
            for part in parts:
                part[0] |= not part.any()
            rows.append(np.concatenate(parts))
        return np.array(rows)

    def _flags(self, names):
        return np.array([name in names for name in self.player.names])
