"""What `play_episode` gets as its policy: `actor(state).sample()` draws from the run's stream."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from reinforce_lab.play import kernel
from reinforce_lab.play.scaling import IntoBox, Standardize
from reinforce_lab.play.spaces import Task

DRAWS_AT_ONCE = 128
ACTIVATIONS = {
    nn.ReLU: kernel.RELU,
    nn.Tanh: kernel.TANH,
    nn.Sigmoid: kernel.SIGMOID,
    nn.SiLU: kernel.SILU,
}


def standard_form(pi: Distribution) -> Categorical | Normal | None:
    """The distribution of each part of the action, if it is sampled in torch's usual way."""
    inner = pi.base_dist if type(pi) is Independent else pi
    overridden = "sample" in vars(pi) or "sample" in vars(inner)
    return inner if type(inner) in (Categorical, Normal) and not overridden else None  # type: ignore[return-value]


class TorchActor:
    """The policy itself, called at every step."""

    def __init__(self, policy: nn.Module, rng: np.random.Generator, greedy: bool) -> None:
        self.policy, self.rng, self.greedy = policy, rng, greedy

    def __getattr__(self, name: str) -> Any:
        return getattr(self.policy, name)

    def __call__(self, state: Any) -> "Choice":
        return Choice(self.policy(torch.as_tensor(state, dtype=torch.float32)[None]), self)


class Choice:
    """The policy's distribution for a batch of one state, less that batch dimension."""

    def __init__(self, pi: Distribution, actor: TorchActor) -> None:
        self.pi, self.actor = pi, actor

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.pi, name)
        return value[0] if isinstance(value, Tensor) else value

    def sample(self) -> Any:
        parts, rng = standard_form(self.pi), self.actor.rng
        if self.actor.greedy:
            return self.pi.mode[0].numpy()
        if parts is None:
            return self.pi.sample()[0].numpy()
        if isinstance(parts, Normal):
            mean, sd = parts.loc.numpy()[0], parts.scale.numpy()[0]
            return mean + sd * rng.standard_normal(mean.shape, np.float32)
        logits = parts.logits.numpy()[0]
        if logits.ndim == 1:
            return np.int64(kernel.choose(logits, rng.random())[0])
        return np.array([kernel.choose(part, rng.random())[0] for part in logits])


class NotCompilable(Exception):
    pass


def compile_layer(layer: Any, size: int) -> tuple[int, int, list[Any]]:
    """Its kind, its number of outputs, and views of its weights in the kernel's order."""

    def vector(tensor: Tensor | None, default: float, length: int = size) -> np.ndarray:
        if tensor is not None and tensor.shape != (length,):
            raise NotCompilable
        return np.full(length, default) if tensor is None else tensor.detach().numpy()

    match layer:
        case nn.Linear(out_features=outputs) if layer.weight.shape == (outputs, size):
            bias, weight = vector(layer.bias, 0, outputs), layer.weight.detach()
            if outputs < 16:
                return kernel.NARROW, outputs, [bias, weight.numpy()]
            return kernel.WIDE, outputs, [bias, weight.T.numpy()]
        case Standardize():
            return kernel.STANDARDIZE, size, [vector(layer.mean, 0), vector(layer.inverse_sd, 1)]
        case IntoBox():
            box = layer.middle, layer.half_width, layer.bounded
            return kernel.INTO_BOX, size, [vector(each, 0) for each in box]
        case nn.LayerNorm():
            return (
                kernel.LAYER_NORM,
                size,
                [vector(layer.weight, 1), vector(layer.bias, 0), layer.eps],
            )
        case nn.LeakyReLU():
            return kernel.LEAKY_RELU, size, [layer.negative_slope]
        case nn.ELU():
            return kernel.ELU, size, [layer.alpha]
        case nn.GELU():
            return kernel.GELU if layer.approximate == "none" else kernel.GELU_TANH, size, []
    if type(layer) not in ACTIVATIONS:
        raise NotCompilable
    return ACTIVATIONS[type(layer)], size, []


def leaves(policy: nn.Module) -> Iterator[nn.Module]:
    for _, module in policy.named_modules(remove_duplicate=False):
        if not any(True for _ in module.children()) and not isinstance(module, nn.Identity):
            yield module


class CompiledActor:
    """A guess at the policy: its layers, run in the order in which it holds them.

    It notes the log-probability of each action, so that the guess can be checked.
    """

    def __init__(self, policy: nn.Module, task: Task, rng: np.random.Generator) -> None:
        self.policy, self.task, self.rng = policy, task, rng
        rows, placed, size, end = [], [], task.state_size, 0
        for layer in leaves(policy):
            kind, outputs, weights = compile_layer(layer, size)
            end += -end % 16  # each layer starts on a cache line, as torch's memory does
            rows.append([kind, size, outputs, end])
            for source in map(np.atleast_1d, weights):
                placed.append((end, source))
                end += source.size
            size = outputs
        if not rows or size != task.action_size:
            raise NotCompilable
        self.table, self.numbers = np.array(rows), torch.empty(end).float().numpy()
        self.scratch = torch.empty(3, self.table[:, 1:3].max()).float().numpy()
        self.copies = [(self.numbers[at : at + x.size].reshape(x.shape), x) for at, x in placed]

        pairs = pairwise(leaves(policy))
        relus = [vars(b) for a, b in pairs if (type(a), type(b)) == (nn.Linear, nn.ReLU)]
        self.relus = [relu for relu in relus if not relu["inplace"]]  # the others stay as they are
        self.log_std: Any = getattr(policy, "log_std", None)
        boxes = [layer for layer in leaves(policy) if isinstance(layer, IntoBox)]
        self.unit = boxes[0].first_sd.numpy() if boxes else np.float32(1)
        padding = torch.zeros(1, size) if task.padding is None else task.padding
        self.head = np.empty((size, 1), np.float32) if task.continuous else padding.numpy()
        if task.continuous and getattr(self.log_std, "shape", None) != (size,):
            raise NotCompilable
        self.single = not task.continuous and task.padding is None

    def refresh(self) -> None:
        """Take over the policy's present weights."""
        for slot, source in self.copies:
            slot[...] = source
        if self.task.continuous:
            self.head[:, 0] = np.exp(self.log_std.detach().numpy()) * self.unit

    def policys_own(self, states: Tensor) -> Distribution:
        """`policy(states)`, with ReLUs that overwrite their inputs, which spares the CPU's cache.

        In a plain stack that changes no number, and any other policy fails the check.
        """
        for relu in self.relus:
            relu["inplace"] = True
        try:
            return self.policy(states)
        finally:
            for relu in self.relus:
                relu["inplace"] = False

    def start(self) -> None:
        self.log_probs: list[float] = []
        self.drawn: list[Any] = []

    def policy_at(self, state: np.ndarray) -> Self:
        if state.shape != (self.task.state_size,):  # compiled code checks no bounds
            raise NotCompilable
        self.state = state
        return self

    def sample(self) -> Any:
        row = len(self.log_probs) % DRAWS_AT_ONCE
        if row == 0:
            shape, rng = (DRAWS_AT_ONCE, len(self.head)), self.rng
            continuous = self.task.continuous
            noise = rng.standard_normal(shape, np.float32) if continuous else rng.random(shape)
            self.noise, self.actions = (
                noise,
                np.empty(shape, np.float32 if continuous else np.int64),
            )
        self.log_probs.append(
            kernel.act(
                self.table,
                self.numbers,
                self.scratch,
                self.head,
                self.state,
                self.noise,
                self.actions,
                row,
            )
        )
        self.drawn.append(self.actions[row, 0] if self.single else self.actions[row])
        return self.drawn[-1]
