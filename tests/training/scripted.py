"""A fake game for two or more seats, which follows a script."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from gymnasium import spaces

import marl_envs as me


class Scripted(me.Adapter):
    """Everyone sees the time. Move t pays seat 0 the amount -t and the others t.

    ``turns`` names the mover of each move; with ``length`` all move at once. ``deaths`` has a time
    by seat, and ``fails`` one by episode. With ``pays_action`` each mover earns its own action.
    ``info`` gives the info from the episode's number and the time.
    """

    def __init__(self, *, length=None, turns=None, n_seats=2, shared=False, **script):
        spec = me.Spec(
            agent_names=[f"seat_{seat}" for seat in range(n_seats)],
            observation_spaces=[spaces.Box(0, 100, (1,))] * n_seats,
            action_spaces=[spaces.Discrete(10)] * n_seats,
            shared_reward=shared,
            groups=script.get("groups", {}),
        )
        self.length, self.turns, self.script = length or len(turns), turns, script
        super().__init__(SimpleNamespace(moves=[], time=0), spec)

    def begin(self, row, seed, options):
        self.simulator.time = 0
        self.simulator.moves.append([[] for _ in range(self.spec.n_agents)])
        self._show(row)

    def advance(self, row, actions):
        game, script, seats = self.simulator, self.script, range(self.spec.n_agents)
        movers = [self.turns[game.time]] if self.turns else set(seats) - row.absent
        for seat in movers:
            game.moves[-1][seat].append(actions[seat])
        game.time += 1
        episode, time = len(game.moves) - 1, game.time
        if script.get("fails", {}).get(episode) == time:
            row.abort()
            return
        if script.get("pays_action"):
            row.write_reward([actions[seat] * (seat in movers) for seat in seats])
        else:
            row.write_reward(time if self.spec.shared_reward else [-time] + [time] * seats[-1])
        row.write_info(script["info"](episode, time) if "info" in script else {"time": time})
        self._show(row)
        for seat, death in script.get("deaths", {}).items():
            if death == time:
                row.leave(seat)
        if time == self.length:
            row.end(truncated=script.get("truncates", False))

    def _show(self, row):
        time = self.simulator.time
        row.write_obs(np.full((self.spec.n_agents, 1), time, np.float32))
        if self.turns:
            row.give_turn(self.turns[time] if time < self.length else None)


def batch_of(*scripts, **options):
    return me.make_vec([partial(Scripted, **own) for own in scripts], backend="serial", **options)


def always(action):
    return lambda step: np.full(step.alive.shape, action)
