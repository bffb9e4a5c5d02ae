"""Draw a policy's actions quickly, and from the run's own random stream."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from reinforce_lab.errors import Diverged
from reinforce_lab.notes import say_once
from reinforce_lab.play import kernel
from reinforce_lab.play.episodes import FlatEnv, as_states
from reinforce_lab.play.scaling import CLIP, IntoBox, Standardize

TOLERANCE = 3e-4  # of a log-probability, or of a mean in sds; rounding stays well below it
TEST_STATES, TESTED_AT_ONCE = 128, 4
NOT_COMPILED = "The policy is not a plain stack of layers that can be compiled: it plays in torch."
ACTIVATIONS = {
    nn.ReLU: kernel.RELU,
    nn.LeakyReLU: kernel.LEAKY_RELU,
    nn.ELU: kernel.ELU,
    nn.Tanh: kernel.TANH,
    nn.Sigmoid: kernel.SIGMOID,
    nn.SiLU: kernel.SILU,
    nn.GELU: kernel.GELU,
}


class NotCompilable(Exception):
    pass


def compile_layer(layer: Any, size: int) -> tuple[int, int, list[Any]]:
    """Its kind, its number of outputs, and views of its weights in the kernel's order."""

    def vector(tensor: Tensor | None, default: float = 0, length: int = size) -> np.ndarray:
        if tensor is not None and tensor.shape != (length,):
            raise NotCompilable
        return np.full(length, default) if tensor is None else tensor.detach().numpy()

    match layer:
        case nn.Linear(out_features=outputs) if layer.weight.shape == (outputs, size):
            weight = layer.weight.detach().numpy()
            weight = weight if outputs < kernel.NARROW else weight.T
            return kernel.LINEAR, outputs, [vector(layer.bias, 0, outputs), weight]
        case IntoBox():
            box = layer.middle, layer.half_width, layer.bounded
            return kernel.INTO_BOX, size, [vector(each) for each in box]
        case nn.LayerNorm():
            return kernel.LAYER_NORM, size, [vector(layer.weight, 1), vector(layer.bias), layer.eps]
    if type(layer) not in ACTIVATIONS:
        raise NotCompilable
    slope = getattr(layer, "negative_slope", getattr(layer, "alpha", 0))
    return ACTIVATIONS[type(layer)], size, [slope]


class CompiledNetwork:
    """A guess at the policy: its layers, run in the order in which it holds them."""

    def __init__(self, policy: nn.Module, size: int, outputs: int) -> None:
        modules = (module for _, module in policy.named_modules(remove_duplicate=False))
        idle = (nn.Identity,) if policy.training else (nn.Identity, nn.Dropout)
        layers = [x for x in modules if not list(x.children()) and type(x) not in idle]
        self.scaling = np.array([[0], [1], [np.inf]]).repeat(size, axis=1)
        self.copies: list[tuple[np.ndarray, np.ndarray]] = []  # from the second to the first
        if layers and isinstance(first := layers[0], Standardize):
            self.copies += [(self.scaling[0], first.mean.numpy())]
            self.copies += [(self.scaling[1], first.inverse_sd.numpy())]
            self.scaling[2], layers = CLIP, layers[1:]
        rows, placed, end = [], [], 0
        for layer in layers:
            kind, size, weights = compile_layer(layer, size)
            end += -end % 16  # each layer starts on a cache line, as torch's memory does
            rows.append([kind, size, end])
            for source in map(np.atleast_1d, weights):
                placed.append((end, source))
                end += source.size
        if not rows or size != outputs:
            raise NotCompilable
        self.table, self.numbers = np.array(rows), torch.empty(end, dtype=torch.float32).numpy()
        self.copies += [(self.numbers[at : at + x.size].reshape(x.shape), x) for at, x in placed]

    def __call__(self, state: np.ndarray) -> np.ndarray:
        return kernel.network(self.table, self.numbers, self.scaling, state)


def standard_form(pi: Distribution) -> Any:
    """The Categorical or Normal of each part of the action, if it is sampled in the usual way."""
    inner = pi.base_dist if type(pi) is Independent else pi
    overridden = "sample" in vars(pi) or "sample" in vars(inner)
    return inner if type(inner) in (Categorical, Normal) and not overridden else None


class Actor:
    """Stands in for the policy: `actor(state).sample()` is `policy(state).sample()`, only sooner.

    It runs a compiled copy of the network for as long as that gives the policy's own results.
    """

    def __init__(self, policy: nn.Module, env: FlatEnv, greedy: bool = False) -> None:
        self.policy, self.stream, self.greedy, self.note = policy, env.stream, greedy, ""
        self.one_choice = not (greedy or env.task.continuous) and env.task.padding is None
        self.network: CompiledNetwork | None = None
        self.sd: np.ndarray | None = None  # of a Gaussian
        self.padding = None if env.task.padding is None else env.task.padding.numpy()
        if env.rollout == "torch":
            return
        space = copy.deepcopy(env.env.observation_space)
        space.seed(0)
        try:
            self.network = CompiledNetwork(policy, env.task.state_size, env.task.action_size)
            samples = [env.task.flatten(space.sample()) for _ in range(TEST_STATES)]
            self.test_states, self.tests = np.clip(samples, -1e4, 1e4).astype(np.float32), 0
            self.refresh()
        except NotCompilable:
            self._give_up()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "policy"), name)

    def __call__(self, state: Any) -> "Choice":
        return Choice(self, state.copy() if type(state) is np.ndarray else as_states(state))

    def draw(self, state: np.ndarray) -> Any:
        if (network := self.network) and self.one_choice:  # the usual case, in a single call
            uniform = next(self.stream.uniforms)
            return kernel.act(network.table, network.numbers, network.scaling, state, uniform)
        if network:
            outputs, sd = network(state), self.sd
            if self.padding is not None:
                outputs = outputs.reshape(self.padding.shape) + self.padding
        else:
            with torch.inference_mode():
                pi = self.policy(torch.from_numpy(as_states(state)[None]))
            if (parts := standard_form(pi)) is None:
                return (pi.mode if self.greedy else pi.sample())[0].numpy()
            normal = type(parts) is Normal
            outputs = (parts.loc if normal else parts.logits).numpy()[0]
            sd = parts.scale.numpy()[0] if normal else None
        if self.greedy:
            return outputs.argmax(-1) if sd is None else outputs
        if sd is not None:
            action = outputs + sd * self.stream.rng.standard_normal(outputs.shape, np.float32)
            if not kernel.fits(action.ravel(), action.size):
                raise Diverged("the action is not finite")
            return action
        if outputs.ndim == 1:
            return kernel.choose(outputs, next(self.stream.uniforms))
        return np.array([kernel.choose(part, next(self.stream.uniforms)) for part in outputs])

    def refresh(self) -> None:
        """Copy the policy's present weights, and check the copy before it plays."""
        if not self.network:
            return
        for slot, source in self.network.copies:
            slot[...] = source
        states = self.test_states  # all of them the first time, and then a few in turn
        if self.tests:
            states = states[self.tests * TESTED_AT_ONCE % TEST_STATES :][:TESTED_AT_ONCE]
        self.tests += 1
        with torch.inference_mode():
            parts = standard_form(self.policy(torch.from_numpy(states)))
        if not (parts and self._agrees(self.network, states, parts)):
            self._give_up()

    @np.errstate(all="ignore")  # NaN passes: training reports it
    def _agrees(self, network: CompiledNetwork, states: np.ndarray, parts: Any) -> bool:
        ours = np.array([network(state) for state in states])
        rounding = 1e-5 * np.abs(ours).max()
        if type(parts) is Normal:
            theirs, sd = parts.loc.numpy(), parts.scale.numpy()
            self.sd = sd[0]
            if theirs.shape != ours.shape or (abs(sd - self.sd) > 0).any():
                return False
            return not (abs(theirs - ours) > TOLERANCE * sd + rounding).any()
        theirs = parts.logits.numpy()
        if self.padding is not None:
            ours = ours.reshape(-1, *self.padding.shape) + self.padding
        if theirs.shape != ours.shape:
            return False
        ours -= np.logaddexp.reduce(ours, -1, keepdims=True)
        return not (abs(ours - theirs) > TOLERANCE + rounding).any()

    def _give_up(self) -> None:
        self.network, self.note = None, NOT_COMPILED
        say_once(self.note)


class Choice:
    """The policy's distribution in one state. All but `sample` comes from torch's own."""

    __slots__ = "actor", "state"

    def __init__(self, actor: Actor, state: np.ndarray) -> None:
        self.actor, self.state = actor, state

    def __getattr__(self, name: str) -> Any:
        return getattr(self.actor.policy(torch.from_numpy(as_states(self.state))), name)

    def sample(self) -> Any:
        return self.actor.draw(self.state)
