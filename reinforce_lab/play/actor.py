"""Draw a policy's actions quickly, and from the run's own random stream."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution, Independent, Normal

from reinforce_lab.errors import Diverged
from reinforce_lab.notes import say_once
from reinforce_lab.play import kernel
from reinforce_lab.play.compiling import CompiledNetwork, NotCompilable
from reinforce_lab.play.episodes import FlatEnv, as_states

if TYPE_CHECKING:
    from reinforce_with_baseline import Policy

TOLERANCE = 3e-4  # of a log-probability, or of a mean in sds; rounding stays well below it
TEST_STATES = 128
TESTED_AT_ONCE = 4
NOT_COMPILED = "The policy is not a plain stack of layers that can be compiled: it plays in torch."

Sample = int | np.ndarray


def standard_form(pi: Distribution) -> Categorical | Normal | None:
    """The distribution of each part of the action, if it is sampled in the usual way."""
    inner = pi.base_dist if type(pi) is Independent else pi
    if "sample" in vars(pi) or "sample" in vars(inner):
        return None
    if type(inner) is Categorical or type(inner) is Normal:
        return inner
    return None


class Actor:
    """Stands in for the policy: `actor(state).sample()` is `policy(state).sample()`, but faster.

    It runs a compiled copy of the network for as long as that gives the policy's own results.
    """

    def __init__(self, policy: Policy, env: FlatEnv, greedy: bool = False) -> None:
        self.policy = policy
        self.task = env.task
        self.stream = env.stream
        self.greedy = greedy
        self.samples_one_choice = not (greedy or env.task.continuous or env.task.compound)
        self.compiles = env.rollout != "torch"
        self.network: CompiledNetwork | None = None
        self.sd: np.ndarray | None = None  # of a Gaussian
        self.note = ""

        space = copy.deepcopy(env.env.observation_space)
        space.seed(0)
        samples = [env.task.flatten(space.sample()) for _ in range(TEST_STATES)]
        self.test_states = np.clip(samples, -1e4, 1e4).astype(np.float32)
        self.tests = 0
        self.refresh()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "policy"), name)

    def __call__(self, state: np.ndarray | Tensor) -> Choice:
        return Choice(self, state.copy() if type(state) is np.ndarray else as_states(state))

    def draw(self, state: np.ndarray) -> Sample:
        network = self.network
        if network is None:
            return self._draw_in_torch(state)
        if self.samples_one_choice:  # the usual case takes a single call
            uniform = next(self.stream.uniforms)
            return kernel.act(network.table, network.numbers, network.scaling, state, uniform)
        outputs = network(state)
        if self.sd is not None:
            return self._draw_from_gaussian(outputs, self.sd)
        return self._draw_from_softmax(self._as_logits(outputs))

    def _as_logits(self, outputs: np.ndarray) -> np.ndarray:
        if not self.task.compound:
            return outputs
        padding = self.task.padding.numpy()
        return outputs.reshape(*outputs.shape[:-1], *padding.shape) + padding

    def _draw_in_torch(self, state: np.ndarray) -> Sample:
        with torch.inference_mode():
            pi = self.policy(torch.from_numpy(as_states(state)[None]))
        parts = standard_form(pi)
        if isinstance(parts, Normal):
            return self._draw_from_gaussian(parts.loc.numpy()[0], parts.scale.numpy()[0])
        if isinstance(parts, Categorical):
            return self._draw_from_softmax(parts.logits.numpy()[0])
        actions = pi.mode if self.greedy else pi.sample()
        return actions[0].numpy()

    def _draw_from_gaussian(self, mean: np.ndarray, sd: np.ndarray) -> Sample:
        if self.greedy:
            return mean
        action = mean + sd * self.stream.rng.standard_normal(mean.shape, np.float32)
        if not kernel.fits(action.ravel(), action.size):
            raise Diverged("the action is not finite")
        return action

    def _draw_from_softmax(self, logits: np.ndarray) -> Sample:
        if self.greedy:
            return logits.argmax(-1)
        if logits.ndim == 1:
            return kernel.choose(logits, next(self.stream.uniforms))
        return np.array([kernel.choose(part, next(self.stream.uniforms)) for part in logits])

    def refresh(self) -> None:
        """Copy the policy's present weights, and check the copy before it plays."""
        if not self.compiles:
            return
        try:
            self.network = CompiledNetwork(self.policy, self.task.state_size, self.task.action_size)
            self._check(self.network)
        except NotCompilable:
            self.compiles = False
            self.network = None
            self.note = NOT_COMPILED
            say_once(self.note)

    @np.errstate(all="ignore")  # NaN passes here, because training reports it
    def _check(self, network: CompiledNetwork) -> None:
        states = self.test_states  # all of them the first time, and then a few in turn
        if self.tests:
            first = self.tests * TESTED_AT_ONCE % TEST_STATES
            states = states[first : first + TESTED_AT_ONCE]
        self.tests += 1
        with torch.inference_mode():
            parts = standard_form(self.policy(torch.from_numpy(states)))
        ours = np.array([network(state) for state in states])
        rounding = 1e-5 * np.abs(ours).max()
        if isinstance(parts, Normal):
            theirs = parts.loc.numpy()
            sds = parts.scale.numpy()
            self.sd = sds[0]
            if (abs(sds - sds[0]) > 0).any():
                raise NotCompilable
            tolerance = TOLERANCE * sds + rounding
        elif isinstance(parts, Categorical):
            theirs = parts.logits.numpy()
            ours = self._as_logits(ours)
            ours -= np.logaddexp.reduce(ours, -1, keepdims=True)
            tolerance = TOLERANCE + rounding
        else:
            raise NotCompilable
        if theirs.shape != ours.shape or (abs(ours - theirs) > tolerance).any():
            raise NotCompilable


class Choice:
    """The policy's distribution in one state. All but `sample` comes from torch's own."""

    __slots__ = ("actor", "state")

    def __init__(self, actor: Actor, state: np.ndarray) -> None:
        self.actor = actor
        self.state = state

    def __getattr__(self, name: str) -> Any:
        pi = self.actor.policy(torch.from_numpy(as_states(self.state)))
        return getattr(pi, name)

    def sample(self) -> Sample:
        return self.actor.draw(self.state)
