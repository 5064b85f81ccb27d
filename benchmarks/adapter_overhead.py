"""What an adapter adds to the step of football, SMAX and mpe2's spread.

Run it as ``python -m benchmarks.adapter_overhead``. Every contender plays the same seeded episode
with the same actions, so all do the same work in the simulator, the reset included. The bare
simulator gives only what it gives by itself: no global state in football or mpe2, and arrays that
are still JAX's in SMAX, where its step and its masks are compiled as one function.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import marl_envs as me
from marl_envs.cli.timing import rates_in_turns
from marl_envs.training import RandomPolicy

SEED = 0


def bare_football(simulator: Any, episode: list[Any]) -> Callable[[], bool]:
    """Give a function that plays the episode on gfootball, and says whether it ended."""
    lists = [actions.tolist() for actions in episode]

    def play() -> bool:
        seeding = {"game_engine_random_seed": SEED, "reverse_team_processing": bool(SEED % 2)}
        simulator.unwrapped._config.update(seeding)
        simulator.reset()
        for actions in lists:
            _, _, done, _ = simulator.step(actions)
        return done

    return play


def bare_smax(simulator: Any, episode: list[Any]) -> Callable[[], bool]:
    """Give a function that plays the episode on jaxmarl, and says whether it ended."""
    import jax

    arrays = [actions.astype(np.int32) for actions in episode]

    @jax.jit
    def reset(key: Any) -> Any:
        key, used = jax.random.split(key)
        obs, state = simulator.reset(used)
        return key, state, obs, simulator.get_avail_actions(state)

    @jax.jit
    def step(key: Any, state: Any, actions: Any) -> Any:
        key, used = jax.random.split(key)
        by_name = dict(zip(simulator.agents, actions, strict=True))
        obs, state, rewards, dones, _ = simulator.step_env(used, state, by_name)
        return key, state, dones, obs, rewards, simulator.get_avail_actions(state)

    def play() -> bool:
        key, state, *_ = reset(jax.random.PRNGKey(SEED))
        for actions in arrays:
            key, state, dones, *_ = step(key, state, actions)
            done = bool(dones["__all__"])  # As in any loop that needs the result, this waits.
        return done

    return play


def bare_mpe2(simulator: Any, episode: list[Any]) -> Callable[[], bool]:
    """Give a function that plays the episode on mpe2, and says whether it ended."""
    names = simulator.possible_agents
    dicts = [dict(zip(names, actions.tolist(), strict=True)) for actions in episode]

    def play() -> bool:
        simulator.reset(seed=SEED)
        for actions in dicts:
            simulator.step(actions)
        return not simulator.agents

    return play


BARE = {
    "football/academy_3_vs_1_with_keeper": bare_football,
    "smax/3m": bare_smax,
    "mpe2/simple_spread": bare_mpe2,
}


def record_episode(env: me.Env) -> list[Any]:
    """Give the actions of one episode of random play."""
    policy, step, episode = RandomPolicy(env.spec, SEED), env.reset(seed=SEED), []
    while not step.done:
        episode.append(policy(step))
        step = env.step(episode[-1])
    return episode


def play_adapted(env: me.Env, seed: Any, episode: list[Any]) -> bool:
    """Play the episode on one environment or on a batch, and say whether it ended."""
    env.reset(seed=seed)
    for actions in episode:
        step = env.step(actions)
    return bool(step.done.all())


def measure(env_id: str, args: argparse.Namespace) -> list[float]:
    """Give the seconds a step and environment: bare, made alone, and in a serial batch."""
    with (
        me.make(env_id) as env,
        me.make_vec(env_id, args.n_envs, backend="serial", autoreset=False) as envs,
    ):
        episode = record_episode(env)
        tiled = [np.tile(actions, (args.n_envs, 1)) for actions in episode]
        contenders = {
            "bare": BARE[env_id](env.simulator, episode),
            "alone": partial(play_adapted, env, SEED, episode),
            "batch": partial(play_adapted, envs, [SEED] * args.n_envs, tiled),
        }
        for name, play in contenders.items():  # This also compiles.
            if not play():
                raise RuntimeError(f"{env_id}, {name}: the recorded episode did not repeat")
        rates = rates_in_turns(contenders, rounds=args.rounds, seconds=args.seconds)
    rates["batch"] *= args.n_envs
    return [1 / (rate * len(episode)) for rate in rates.values()]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ids", nargs="+", choices=list(BARE), default=list(BARE))
    parser.add_argument("--n-envs", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--seconds", type=float, default=0.1)
    args = parser.parse_args()
    times = {env_id: measure(env_id, args) for env_id in args.ids}
    print(
        f"| Simulator | Bare step | `make` | Added | Serial batch of {args.n_envs}, each | Added |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for env_id, (bare, *adapted) in times.items():
        cells = [f"{1e6 * time:.0f} µs | {time / bare - 1:+.1%}" for time in adapted]
        print(f"| {env_id} | {1e6 * bare:.0f} µs | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
