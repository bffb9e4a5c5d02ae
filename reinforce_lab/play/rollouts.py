"""Run the script's `play_episode` in the quickest way that gives the plain way's numbers."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import is_
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from reinforce_lab.errors import RunFailed
from reinforce_lab.notes import say_once
from reinforce_lab.play import cartpole, kernel
from reinforce_lab.play.actors import CompiledActor, NotCompilable, TorchActor, standard_form
from reinforce_lab.play.environments import step_limit
from reinforce_lab.play.randomness import Purpose, Stream
from reinforce_lab.play.spaces import Task, VectorView

TOLERANCE = 3e-4  # of a log-probability; float32 rounding stays well below it
OTHER_ENV = "The environment is not the stock CartPole-v1: taking the Gymnasium path."
OTHER_PHYSICS = "CartPole's physics differ from the compiled ones: taking the Gymnasium path."
OTHER_POLICY = "The policy is not a plain stack of layers that can be compiled: it plays in torch."
OTHER_LOOP = "play_episode does more than the fast path can follow: it plays the plain way."


@dataclass
class Episode:
    states: Tensor  # [T, state size]
    actions: Tensor  # [T] choices counted from 0, or [T, parts]; a Box's are not yet clipped
    rewards: list[float]  # as the policy is paid, after any wrappers
    score: float = 0.0  # the task's own return, from beneath them
    terminated: bool = False  # and not cut off by the time limit
    log_probs: Tensor = field(init=False)  # policy(states).log_prob(actions), with its graph


class Mismatch(Exception):
    """A shortcut did not give the plain way's results. Its message is a note for the user."""


class Rollouts:
    """Episodes of one policy, which may keep learning, from one seeded random stream."""

    def __init__(
        self,
        loop: Callable[..., tuple],
        env: gym.Env,
        policy: nn.Module,
        seed: int,
        purpose: Purpose,
        path: str = "auto",
        greedy: bool = False,
    ) -> None:
        self.loop, self.env, self.policy, self.task = loop, env, policy, Task.of(env)
        self.stream, self.played, self.purpose = Stream(seed, purpose), 0, purpose
        self.view = VectorView(env)
        self._seed_env()
        self.torch_actor = TorchActor(policy, self.stream.rng, greedy)
        self.note = ""
        # Computed ahead in torch, its numbers are its own, though no second call repeats them.
        self.has_dropout = any(isinstance(layer, nn.Dropout) for layer in policy.modules())
        self.ahead = path == "auto" and not greedy  # whether CartPole is computed ahead
        self.compiled: CompiledActor | None = None
        if path != "torch" and not greedy:
            try:
                self.compiled = CompiledActor(policy, self.task, self.stream.rng)
            except NotCompilable:
                self.note = OTHER_POLICY

    def play(self, count: int = 1) -> list[Episode]:
        """A batch. After a mismatch it is played again from its start, without that shortcut."""
        if self.purpose == "replay":  # each start must not depend on how the last episode went
            self._seed_env()
        first, seed, rng = self.played, self.view.first_seed, self.env.unwrapped.np_random
        rng_state = rng.bit_generator.state
        while True:
            try:
                batch = self._play_and_check(count)
                say_once(self.note)
                return batch
            except Mismatch as mismatch:
                self._give_up_shortcut(str(mismatch))
                self.played, self.view.first_seed = first, seed
                rng.bit_generator.state, self.env.unwrapped.np_random = rng_state, rng

    def _seed_env(self) -> None:
        reset, observations, actions = (seed + self.played for seed in self.stream.env_seeds[:3])
        self.view.first_seed, core = reset % 2**32, self.env.unwrapped
        core.np_random = np.random.default_rng(reset)  # its reset may drop the seed
        core.observation_space.seed(observations)
        core.action_space.seed(actions)

    def _give_up_shortcut(self, note: str) -> None:
        # Without its compiled network, a policy may still compute CartPole ahead in torch.
        self.ahead = self.ahead and note == OTHER_POLICY and self.compiled is not None
        if note in (OTHER_POLICY, OTHER_LOOP):
            self.compiled = None
        if self.note != OTHER_POLICY:
            self.note = note

    def _play_and_check(self, count: int) -> list[Episode]:
        if self.ahead and not cartpole.is_bare_cartpole(self.env):
            self._give_up_shortcut(OTHER_ENV)
        if self.compiled:
            self.compiled.refresh()
        batch, claimed = [], []
        for _ in range(count):
            self.stream.start(self.played)
            self.played += 1
            episode, log_probs = self._from_tape() if self.ahead else self._in_gymnasium()
            batch.append(episode)
            claimed.append(log_probs)

        # One forward pass serves both the loss and the check.
        forward = self.compiled.policys_own if self.compiled else self.policy
        pi = forward(joined([episode.states for episode in batch]))
        log_probs = pi.log_prob(joined([episode.actions for episode in batch]))
        if self.compiled or (self.ahead and not self.has_dropout):
            ours, theirs = np.concatenate(claimed), log_probs.detach().numpy()
            tolerance = TOLERANCE * batch[0].actions[0].numel()
            close = ours.shape == theirs.shape and not np.abs(ours - theirs).max() > tolerance
            if not close or standard_form(pi) is None:
                raise Mismatch(OTHER_POLICY)
        lengths = [len(episode.rewards) for episode in batch]
        parts = log_probs.split(lengths) if count > 1 else [log_probs]
        for episode, its_log_probs in zip(batch, parts, strict=True):
            episode.log_probs = its_log_probs
        return batch

    def _from_tape(self) -> tuple[Episode, Any]:
        core: Any = self.env.unwrapped
        seen, _ = self.view.reset()
        start, uniforms = np.array(core.state, float), self.stream.rng.random(step_limit(self.env))
        if seen.tolist() != start.astype(np.float32).tolist() or len(start) != 4:
            raise Mismatch(OTHER_PHYSICS)
        if actor := self.compiled:
            network = actor.table, actor.numbers, actor.scratch
            ahead = cartpole.Ahead(*kernel.cartpole_episode(*network, start, uniforms))
        else:
            try:
                ahead = cartpole.ahead_in_torch(self.policy, start, np.asarray(uniforms))
            except NotCompilable:
                raise Mismatch(OTHER_POLICY) from None
        if not cartpole.agrees_with_gymnasium(core, ahead, self.played - 1):
            raise Mismatch(OTHER_PHYSICS)
        tape = cartpole.Tape(ahead)
        states, actions, rewards = self._try_loop(tape, tape.policy_at)
        if all(map(is_, states, tape.rows)) and len(states) <= len(tape.rows):
            states = tape.states[: len(states)]  # quicker than stacking them again
        fell = tape.fell and tape.steps == tape.last
        return as_episode(states, actions, rewards, tape.steps, fell), ahead.log_probs[: tape.steps]

    def _in_gymnasium(self) -> tuple[Episode, Any]:
        if self.compiled:
            self.compiled.start()
            played = self._try_loop(self.view, self.compiled.policy_at)
            drawn = self.compiled.drawn
            if len(played[1]) != len(drawn) or not all(map(is_, played[1], drawn)):
                raise Mismatch(OTHER_LOOP)
        else:
            with torch.inference_mode():
                played = self.loop(self.view, self.torch_actor)
        states, actions, rewards = played
        episode = as_episode(
            states, actions, rewards, self.view.referee.score, self.view.terminated
        )
        return episode, self.compiled and self.compiled.log_probs

    def _try_loop(self, env: Any, policy: Callable) -> tuple:
        """An edit may ask more of a stand-in than it has. A real bug shows again the plain way."""
        try:
            return self.loop(env, policy)
        except Exception as error:
            inside = {frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)}
            in_env = inside & {VectorView.step.__code__, VectorView.reset.__code__}
            if in_env or isinstance(error, SystemError):  # the latter is Ctrl-C in compiled code
                raise
            raise Mismatch(OTHER_LOOP) from error


def joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat(tensors) if len(tensors) > 1 else tensors[0]


def as_episode(states: Any, actions: Any, rewards: Any, score: float, terminated: bool) -> Episode:
    if not len(states) == len(actions) == len(rewards) > 0:
        raise RunFailed("play_episode must give a state, an action and a reward for each step")
    tensors = torch.from_numpy(np.asarray(states, np.float32)), torch.from_numpy(np.array(actions))
    return Episode(*tensors, list(map(float, rewards)), float(score), bool(terminated))
