"""CartPole's step in Python's own floats, which is several times quicker than in NumPy's."""

import inspect
import math
from typing import SupportsInt

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from reinforce_lab.play.wrappers import ReturnRecorder, StartRecorder, wrappers_of

GYMNASIUMS_FILE = inspect.getfile(CartPoleEnv)
FLOAT32 = np.dtype(np.float32)
HARMLESS_WRAPPERS = (ReturnRecorder, StartRecorder, TimeLimit, OrderEnforcing, PassiveEnvChecker)


def is_bare_cartpole(env: gym.Env) -> bool:
    """Whether this is CartPole with no wrapper that could change what it shows or pays."""
    if type(env.unwrapped) not in (CartPoleEnv, QuickCartPole):
        return False
    return all(type(wrapper) in HARMLESS_WRAPPERS for wrapper in wrappers_of(env))


def shows_cartpoles_readings(env: gym.Env, states: np.ndarray) -> bool:
    """Whether the episode that has just ended saw CartPole's own four numbers, in their units."""
    core = env.unwrapped
    if not isinstance(core, CartPoleEnv) or core.state is None or states.shape[1] != 4:
        return False
    position, velocity, angle, spin = states[-1]  # one step before the end
    expected = [position + core.tau * velocity, angle + core.tau * spin]
    semi_implicit = core.kinematics_integrator != "euler"  # it moves by the new velocities
    return np.allclose(core.state[::2], expected, atol=0.01 if semi_implicit else 1e-5)


def pole_fell(cartpole: CartPoleEnv, angle: float) -> bool:
    return abs(angle) > cartpole.theta_threshold_radians


def step_is_patched() -> bool:
    code = getattr(CartPoleEnv.step, "__code__", None)
    return code is None or code.co_filename != GYMNASIUMS_FILE


class QuickCartPole(CartPoleEnv):
    """Takes the ordinary steps itself, and leaves those that end an episode to Gymnasium.

    Gymnasium also takes each episode's first step, as a check. If its result differs from ours,
    it takes the whole episode.
    """

    checked = False  # in this episode
    quick = False  # the check has passed
    _state: tuple[float, ...] | np.ndarray | None

    @staticmethod
    def take_over(env: CartPoleEnv) -> None:
        """Change its class in place, so that it keeps its wrappers and its constants."""
        attributes = dict(vars(env))
        attributes["_state"] = attributes.pop("state")
        env.__class__ = QuickCartPole
        env.__dict__ = attributes  # Python finds attributes faster in a fresh dict

    @property  # type: ignore[override]
    def state(self) -> np.ndarray | None:
        """An array as in Gymnasium, but it is made only when somebody looks."""
        if isinstance(self._state, tuple):
            self._state = np.array(self._state)
        return self._state

    @state.setter
    def state(self, state: np.ndarray | None) -> None:
        self._state = state

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        self.checked = False
        self.quick = False
        return super().reset(seed=seed, options=options)

    def step(self, action: SupportsInt) -> tuple:
        action = int(action)
        if not self.checked:
            return self._first_step(action)
        if not self.quick or action not in (0, 1):
            return super().step(action)
        if type(self._state) is not tuple:
            self._state = tuple(np.asarray(self._state, float).tolist())
        position, velocity, angle, spin = self._state

        # The equations of motion of Barto, Sutton and Anderson (1983).
        force = self.force_mag if action == 1 else -self.force_mag
        sin = math.sin(angle)
        cos = math.cos(angle)
        mass = self.total_mass
        push = (force + self.polemass_length * (spin * spin) * sin) / mass
        inertia = self.length * (4 / 3 - self.masspole * (cos * cos) / mass)
        spin_rate = (self.gravity * sin - cos * push) / inertia
        acceleration = push - self.polemass_length * spin_rate * cos / mass

        # One step of Euler's method.
        dt = self.tau
        position += dt * velocity
        velocity += dt * acceleration
        angle += dt * spin
        spin += dt * spin_rate
        if abs(position) > self.x_threshold or pole_fell(self, angle):
            return super().step(action)
        self._state = (position, velocity, angle, spin)
        return np.fromiter(self._state, FLOAT32, 4), 1.0, False, False, {}

    def _first_step(self, action: int) -> tuple:
        self.checked = True
        # A patched step may act only rarely, so no check of a single step could vouch for it.
        if step_is_patched() or self.render_mode == "human":
            return super().step(action)

        before = self._state
        self.quick = True
        our_state, *our_outcome = QuickCartPole.step(self, action)
        self._state = before
        self.steps_beyond_terminated = None
        their_state, *their_outcome = super().step(action)
        self.quick = our_outcome == their_outcome and math.dist(our_state, their_state) < 1e-6
        return their_state, *their_outcome
