"""CartPole's step in Python's own floats, which is several times quicker than in NumPy's."""

import inspect
import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from reinforce_lab.play.environments import ReturnRecorder, layers

SOURCE = inspect.getfile(CartPoleEnv)
FLOAT32 = np.dtype(np.float32)


def is_bare_cartpole(env: gym.Env) -> bool:
    """With no wrapper that could change what it shows or pays."""
    *wrappers, core = map(type, layers(env))
    harmless = {ReturnRecorder, TimeLimit, OrderEnforcing, PassiveEnvChecker}
    return core in (CartPoleEnv, QuickCartPole) and harmless.issuperset(wrappers)


class QuickCartPole(CartPoleEnv):
    """Takes the ordinary steps, and leaves those that end an episode to Gymnasium.

    Gymnasium also takes each episode's first step. If its result differs, it takes all of them.
    """

    checked = quick = False
    _state: Any

    @staticmethod
    def take_over(env: Any) -> None:
        """In place, so that it lies beneath all wrappers and keeps any constants that were set."""
        env._state, env.__class__ = vars(env).pop("state"), QuickCartPole
        env.__dict__ = dict(vars(env))  # Python finds attributes sooner in a fresh dict

    @property  # type: ignore[override]
    def state(self) -> Any:
        """An array as in Gymnasium, but made only when somebody looks."""
        if type(self._state) is tuple:
            self._state = np.array(self._state)
        return self._state

    @state.setter
    def state(self, state: Any) -> None:
        self._state = state

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        self.checked = self.quick = False
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple:
        if not self.quick or action not in (0, 1):
            return super().step(int(action)) if self.checked else self._first_step(action)
        state: Any = self._state if type(self._state) is tuple else map(float, self._state)
        position, velocity, angle, spin = state
        # One Euler step of the equations of Barto, Sutton and Anderson (1983).
        force = self.force_mag if action == 1 else -self.force_mag
        sin, cos, mass, dt = math.sin(angle), math.cos(angle), self.total_mass, self.tau
        push = (force + self.polemass_length * (spin * spin) * sin) / mass
        inertia = self.length * (4 / 3 - self.masspole * (cos * cos) / mass)
        spin_rate = (self.gravity * sin - cos * push) / inertia
        acceleration = push - self.polemass_length * spin_rate * cos / mass
        position, angle = position + dt * velocity, angle + dt * spin
        if abs(position) > self.x_threshold or abs(angle) > self.theta_threshold_radians:
            return super().step(int(action))
        self._state = state = position, velocity + dt * acceleration, angle, spin + dt * spin_rate
        return np.array(state, FLOAT32), 1.0, False, False, {}

    def _first_step(self, action: Any) -> tuple:
        before, self.checked, self.quick = self._state, True, True
        # A patched step may act only rarely, so no check of one step could vouch for it.
        if getattr(getattr(CartPoleEnv.step, "__code__", None), "co_filename", "") != SOURCE:
            self.quick = False
            return super().step(int(action))
        ours = QuickCartPole.step(self, action)
        self._state, self.steps_beyond_terminated = before, None
        theirs = super().step(int(action))
        agrees = ours[1:] == theirs[1:] and np.abs(ours[0] - theirs[0]).max() < 1e-6
        self.quick = agrees and self.render_mode != "human"
        return theirs
