"""Draw a policy's actions quickly, and from the run's own random stream."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Categorical, Normal, Transform

from reinforce_lab.notes import say_once
from reinforce_lab.play import kernel
from reinforce_lab.play.actor import actor_of
from reinforce_lab.play.compiling import CompiledPolicy, NotCompilable, require
from reinforce_lab.play.distributions import (
    base_and_transforms,
    greedy_actions,
    logits_of,
    require_greedy_action,
    standard_form,
    transformed,
)
from reinforce_lab.play.episodes import FlatEnv
from reinforce_lab.play.randomness import global_states, in_bulk, isolated

if TYPE_CHECKING:
    from reinforce_with_baseline import Policy

NOT_COMPILED = (
    "The policy plays in torch, which is slower. It can be compiled only if it is a plain stack "
    "of layers, and play_episode does nothing but call it."
)


def new_tensors(choice: int) -> Iterator[Tensor]:
    """torch makes small tensors far faster by the dozen than one by one."""
    return in_bulk(lambda: torch.full([128], choice).unbind())


def one_transformed(action: Tensor, transforms: list[Transform]) -> Tensor:
    """The transforms were made for a batch of one."""
    if not transforms:
        return action
    with torch.no_grad():
        return transformed(action[None], transforms)[0]


class Sampler:
    """`draw(state)` gives an action, from a compiled copy of the policy where there can be one."""

    def __init__(self, policy: Policy, env: FlatEnv, greedy: bool = False) -> None:
        self.policy = policy
        self.state_size = env.task.state_size
        self.stream = env.stream
        self.precision = env.precision
        self.greedy = greedy
        self.network: CompiledPolicy | None = None
        self.draw: Callable[[np.ndarray], Tensor] = self._draw_in_torch
        self.tensors: list[Iterator[Tensor]] = []  # for each choice
        self.note = ""  # for the user
        self._actor = actor_of(self)
        if greedy:
            require_greedy_action(policy, self.state_size)
        if env.rollout != "torch":
            self._compile_if_it_repeats()

    def _compile_if_it_repeats(self) -> None:
        """A `forward` that draws random numbers, or that counts its calls, has no fixed copy."""
        try:
            with isolated(0):
                before = global_states()
                first = CompiledPolicy(self.policy, self.state_size)
                second = CompiledPolicy(self.policy, self.state_size)
                require(global_states() == before)
            require(np.array_equal(first.numbers, second.numbers, equal_nan=True))
            self._use(second)
        except NotCompilable:
            self._give_up()

    def actor(self) -> Callable:
        """A quick substitute for the policy as it is now. Ask again when its weights change."""
        if self.network is not None:
            try:
                self._use(CompiledPolicy(self.policy, self.state_size))
            except NotCompilable:
                self._give_up()
        return self._actor

    def real_policy(self) -> Policy:
        """Whoever holds it may change it at any step, so no compiled copy can be trusted."""
        if self.network is not None:
            self._give_up()
        return self.policy

    def _use(self, network: CompiledPolicy) -> None:
        """Choose how to draw. The two usual cases take a single call of the kernel."""
        self.network = network
        arrays = (network.table, network.numbers, network.scaling)
        if network.transforms:
            self.draw = self._draw_and_transform
        elif not self.greedy and network.sd is not None:
            self.action_size = len(network.sd)
            self.act = partial(kernel.act_continuously, *arrays, network.sd)
            self.draw = self._draw_continuous
        elif not self.greedy and len(network.shape) == 1:
            self.act = partial(kernel.act, *arrays)
            self.draw = self._draw_one_choice
            self.tensors = self.tensors or [new_tensors(each) for each in range(network.shape[0])]
        else:
            self.draw = self._draw_from_outputs

    def _give_up(self) -> None:
        self.network = None
        self.draw = self._draw_in_torch
        self.note = NOT_COMPILED
        say_once(self.note)

    def _draw_one_choice(self, state: np.ndarray) -> Tensor:
        choice = self.act(state, next(self.stream.uniforms))
        return next(self.tensors[choice])

    def _draw_continuous(self, state: np.ndarray) -> Tensor:
        action = self.stream.normals(self.action_size)
        self.act(state, action)  # in place, from a standard normal draw into the action
        return torch.from_numpy(action)

    def _draw_from_outputs(self, state: np.ndarray) -> Tensor:
        assert self.network is not None
        outputs = self.network(state)
        if self.network.sd is None:
            return self._draw_from_softmax(outputs)
        return self._draw_from_gaussian(outputs, self.network.sd)

    def _draw_and_transform(self, state: np.ndarray) -> Tensor:
        assert self.network is not None
        return one_transformed(self._draw_from_outputs(state), self.network.transforms)

    def _draw_in_torch(self, state: np.ndarray) -> Tensor:
        with torch.inference_mode():
            pi = self.policy(self.precision.as_tensor(state[None]))
        base, transforms = base_and_transforms(pi)
        parts = standard_form(base)
        if isinstance(parts, Normal):
            action = self._draw_from_gaussian(parts.loc.numpy()[0], parts.scale.numpy()[0])
            return one_transformed(action, transforms)
        if isinstance(parts, Categorical):
            action = self._draw_from_softmax(logits_of(parts).numpy()[0])
            return one_transformed(action, transforms)
        actions = greedy_actions(pi) if self.greedy else pi.sample()
        return actions[0].clone()

    def _draw_from_gaussian(self, mean: np.ndarray, sd: np.ndarray) -> Tensor:
        if self.greedy:
            return torch.from_numpy(mean)
        action = self.stream.normals(mean.size)
        kernel.shift_and_scale(mean.ravel(), sd.ravel(), action)
        return torch.from_numpy(action.reshape(mean.shape))

    def _draw_from_softmax(self, logits: np.ndarray) -> Tensor:
        if self.greedy:
            return torch.from_numpy(np.array(logits.argmax(-1)))
        if logits.ndim == 1:
            return torch.tensor(kernel.choose(logits, next(self.stream.uniforms)))
        return torch.tensor([kernel.choose(part, next(self.stream.uniforms)) for part in logits])
