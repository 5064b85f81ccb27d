"""A generated game that fails on request. Workers import it, so it needs no test library."""

import os
import signal

from marl_envs.testing.generated import Game


class FragileGame(Game):
    """It tells its seed in the info, so that a model can follow it through a restart."""

    doom = None

    def fail_in(self, method, *, kill):
        self.doom = self.doom if self.doom and self.doom[0] == "step" else (method, kill)

    def reset(self, seed=None, options=None):
        self.meet_doom("reset")
        moment = super().reset(seed, options)
        if seed is not None:
            moment.info["seed"] = seed
        return moment

    def step(self, actions):
        self.meet_doom("step")
        return super().step(actions)

    def meet_doom(self, method):
        if self.doom == (method, True):
            os.kill(os.getpid(), signal.SIGKILL)
        if self.doom == (method, False):
            raise ConnectionError("the game is gone")
