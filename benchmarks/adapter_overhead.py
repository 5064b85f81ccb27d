"""What an adapter adds to the step of football, SMAX and mpe2's spread.

Run it as ``python -m benchmarks.adapter_overhead``. Every contender plays the same seeded episodes
with the same actions, so all do the same work in the simulator, resets included. The bare simulator
gives only what it gives by itself: no global state in football, nor in mpe2 but for the row that
says so, and arrays that are still JAX's in SMAX, where its step and masks are compiled as one.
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
Episodes = list[list[Any]]
"""The actions of each step of each episode. As in training, only the first reset has a seed."""


def bare_football(simulator: Any, episodes: Episodes) -> Callable[[], bool]:
    """Give a function that plays the episode on gfootball, and says whether it ended."""
    (episode,) = episodes
    lists = [actions.tolist() for actions in episode]

    def play() -> bool:
        seeding = {"game_engine_random_seed": SEED, "reverse_team_processing": bool(SEED % 2)}
        simulator.unwrapped._config.update(seeding)
        simulator.reset()
        for actions in lists:
            _, _, done, _ = simulator.step(actions)
        return done

    return play


def bare_smax(simulator: Any, episodes: Episodes) -> Callable[[], bool]:
    """Give a function that plays the episodes on jaxmarl, and says whether the last ended."""
    import jax

    arrays = [[actions.astype(np.int32) for actions in episode] for episode in episodes]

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
        key = jax.random.PRNGKey(SEED)
        for episode in arrays:
            key, state, *_ = reset(key)
            for actions in episode:
                key, state, dones, *_ = step(key, state, actions)
                done = bool(dones["__all__"])  # As in any loop that needs the result, this waits.
        return done

    return play


def bare_mpe2(simulator: Any, episodes: Episodes, *, state: bool = False) -> Callable[[], bool]:
    """Give a function that plays the episodes on mpe2, and says whether the last ended."""
    names = simulator.possible_agents
    dicts = [[dict(zip(names, a.tolist(), strict=True)) for a in episode] for episode in episodes]

    def play() -> bool:
        for number, episode in enumerate(dicts):
            simulator.reset(seed=None if number else SEED)
            for actions in episode:
                simulator.step(actions)
                if state:
                    simulator.state()
        return not simulator.agents

    return play


BARE = {
    "football/academy_3_vs_1_with_keeper": (bare_football, 1),
    "smax/3m": (bare_smax, 6),
    "mpe2/simple_spread": (bare_mpe2, 6),
    "mpe2/simple_spread with state()": (partial(bare_mpe2, state=True), 6),
}
"""How to play each simulator bare, and how many episodes to play."""


def record(env: me.Env, n_episodes: int) -> Episodes:
    """Give the actions of some episodes of random play."""
    policy, episodes = RandomPolicy(env.spec, SEED), []
    for number in range(n_episodes):
        step, episode = env.reset(seed=None if number else SEED), []
        while not step.done:
            episode.append(policy(step))
            step = env.step(episode[-1])
        episodes.append(episode)
    return episodes


def play_adapted(env: me.Env, seed: Any, episodes: Episodes) -> bool:
    """Play the episodes on one environment or on a batch, and say whether the last ended."""
    for number, episode in enumerate(episodes):
        env.reset(seed=None if number else seed)
        for actions in episode:
            step = env.step(actions)
    return bool(step.done.all())


def measure(label: str, args: argparse.Namespace) -> list[float]:
    """Give the seconds a step and environment: bare, made alone, and in a serial batch."""
    env_id = label.split()[0]
    with (
        me.make(env_id) as env,
        me.make_vec(env_id, args.n_envs, backend="serial", autoreset=False) as envs,
    ):
        bare, n_episodes = BARE[label]
        episodes = record(env, n_episodes)
        tiled = [[np.tile(a, (args.n_envs, 1)) for a in episode] for episode in episodes]
        contenders = {
            "bare": bare(env.simulator, episodes),
            "alone": partial(play_adapted, env, SEED, episodes),
            "batch": partial(play_adapted, envs, [SEED] * args.n_envs, tiled),
        }
        for name, play in contenders.items():  # This also compiles.
            if not play():
                raise RuntimeError(f"{env_id}, {name}: the recorded episodes did not repeat")
        rates = rates_in_turns(contenders, rounds=args.rounds, seconds=args.seconds)
    rates["batch"] *= args.n_envs
    return [1 / (rate * sum(map(len, episodes))) for rate in rates.values()]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ids", nargs="+", choices=list(BARE), default=list(BARE))
    parser.add_argument("--n-envs", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=9)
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
