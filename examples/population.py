"""Population self-play at tic-tac-toe, with a table of Q-values and NumPy alone.

    python examples/population.py --size 8 --scheme weighted --seed 0

Each member begins as a copy of the last, learns for a while against the pool, and is frozen. At the
end every member meets every other, and the scores are drawn. The last line printed is JSON. It
needs `pip install matplotlib pygame-ce`.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tqdm import trange

import marl_envs as me
from marl_envs.training import Population, SelfPlay, Transitions, cross_play

DIGITS = 3 ** np.arange(9)
LEARNING_RATE, DISCOUNT = 0.5, 0.95
EXPLORING, FROZEN = 0.2, 0.05
"""How often a member moves at random. A frozen one still does, so that its games differ."""


def position(obs: np.ndarray) -> np.ndarray:
    """Number ``(..., 3, 3, 2)`` boards, whose planes hold the mover's marks and the other's."""
    return (obs[..., 0] + 2 * obs[..., 1]).reshape(*obs.shape[:-3], 9) @ DIGITS


class Member:
    """A Q-learner, which plays either seat."""

    def __init__(self, values: np.ndarray, rng: np.random.Generator) -> None:
        self.values, self.rng, self.epsilon = values.copy(), rng, EXPLORING

    def __call__(self, step: me.Step) -> np.ndarray:
        """Choose for every seat; only the actions where ``step.acting`` are read."""
        greedy = self.rng.random((*step.acting.shape, 1)) > self.epsilon
        ties = self.rng.random(step.avail_actions.shape) * 1e-6
        preference = self.values[position(step.obs)] * greedy + ties
        return np.where(step.avail_actions, preference, -np.inf).argmax(axis=-1)

    def learn(self, moves: Transitions) -> None:
        """Update on this member's own moves, each of which runs up to its next turn."""
        following = self.values[position(moves.next_obs)]
        best = following.max(axis=-1, where=moves.next_avail_actions, initial=-1)
        target = moves.reward + DISCOUNT * best * ~moves.terminated
        taken = position(moves.obs), moves.actions
        self.values[taken] += LEARNING_RATE * (target - self.values[taken])


def train(envs: me.Env, args: argparse.Namespace) -> Population:
    """Grow a population, one member after another."""
    rng = np.random.default_rng(args.seed)
    population = Population(size=args.size, scheme=args.scheme, seed=args.seed)
    member = Member(np.zeros((3**9, 9)), rng)
    population.add(member)  # Knowing nothing, the first plays at random.
    games = SelfPlay(envs, population, seed=args.seed)
    for _ in trange(1, args.size, unit="member", desc="training"):
        member = Member(member.values, rng)
        number = population.add(member, learn=member.learn)
        # Each gain in skill takes longer than the last.
        games.run(args.steps * number // envs.n_envs)
        population.freeze(number)
        member.epsilon = FROZEN
    return population


def draw(score: np.ndarray, path: Path) -> None:
    """Save the cross-play table as a picture."""
    figure = Figure(figsize=(6, 5), layout="constrained")
    members = range(len(score))
    axes = figure.add_subplot(xticks=members, yticks=members)
    axes.set(title="Cross-play at tic-tac-toe", xlabel="opponent", ylabel="member")
    image = axes.imshow(score, cmap="RdBu", vmin=0, vmax=1)
    for (row, column), value in np.ndenumerate(score):
        colour = "white" if abs(value - 0.5) > 0.3 else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
    figure.colorbar(image, label="member's score (win 1, draw 0.5, loss 0)")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main(argv: Sequence[str] | None = None) -> None:
    """Train, draw the cross-play picture, and print the result."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=8, help="members in the population")
    parser.add_argument(
        "--scheme", choices=["self_play", "uniform", "weighted"], default="weighted"
    )
    parser.add_argument("--steps", type=int, default=6000, help="member k trains k times this long")
    parser.add_argument("--episodes", type=int, default=150, help="for each pair, from each seat")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/cross-play.png"))
    args = parser.parse_args(argv)
    if args.size < 2 or min(args.steps, args.episodes) < 1 or args.seed < 0:
        parser.error("--size must be 2 or more, --steps and --episodes 1 or more, --seed 0 or more")

    with me.make_vec("pettingzoo/classic/tictactoe", 32, backend="serial", state=None) as envs:
        score = cross_play(envs, train(envs, args), args.episodes, seed=args.seed).score
    draw(score, args.out)
    later = score[np.tril_indices(args.size, -1)]
    summary = {"later_ahead": int((later > 0.5).sum()), "pairs": len(later)}
    print(json.dumps(summary | {"later_score": later.mean(), "picture": str(args.out)}))


if __name__ == "__main__":
    main()
