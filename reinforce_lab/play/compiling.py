"""Find out what a policy's `forward` really does, and put that in the form that kernel.py runs.

We call `forward` once, and torch tells us of every operation on the way. If the state only passes
through a chain of layers that the kernel knows, that chain is the policy for every state. Any
rule that depends on the state needs another operation, such as a comparison, and so shows up.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import AffineTransform, Categorical, Normal, TanhTransform, Transform
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from reinforce_lab.play import kernel, scaling
from reinforce_lab.play.distributions import base_and_transforms, has_logits, standard_form

CACHE_LINE = 16  # numbers of float32
STANDARDIZE = -1  # a kind of layer that only comes first, where the kernel runs it in float64
NORMALIZER = -2  # a kind that is never run: `Categorical` ends with it, and our draws need none


class NotCompilable(BaseException):
    """The policy does something that the kernel cannot. No `except Exception` may swallow this."""


class Layer(NamedTuple):
    kind: int
    outputs: int
    arrays: list[np.ndarray]  # its numbers, in the order in which the kernel reads them


Chain = tuple[Layer, ...]  # how a tensor follows from the state


def require(condition: bool) -> None:
    if not condition:
        raise NotCompilable


def vector(values: Tensor | float, size: int) -> np.ndarray:
    numbers = values.detach().numpy() if isinstance(values, Tensor) else np.array(values)
    require(numbers.size in (1, size))
    return numbers.ravel() if numbers.size == size else np.full(size, numbers.item())


# Each of these takes the arguments of one torch function, and gives the layer that does the same.


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Layer:
    weights = weight.detach().numpy()
    require(weights.ndim == 2 and weights.shape[1] == x.numel())
    outputs = len(weights)
    if outputs >= kernel.NARROW:
        weights = weights.T
    return Layer(kernel.LINEAR, outputs, [vector(0 if bias is None else bias, outputs), weights])


def activation(kind: int, x: Tensor, inplace: bool = False, slope: float = 0) -> Layer:
    return Layer(kind, x.numel(), [np.array([slope])])


def leaky_relu(x: Tensor, negative_slope: float, inplace: bool) -> Layer:
    return activation(kernel.LEAKY_RELU, x, slope=negative_slope)


def elu(x: Tensor, alpha: float, inplace: bool) -> Layer:
    return activation(kernel.ELU, x, slope=alpha)


def gelu(x: Tensor, approximate: str = "none") -> Layer:
    require(approximate == "none")
    return activation(kernel.GELU, x)


def layer_norm(
    x: Tensor, shape: tuple[int, ...], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Layer:
    size = x.numel()
    require(tuple(shape) == (size,))
    gains = vector(1 if weight is None else weight, size)
    biases = vector(0 if bias is None else bias, size)
    return Layer(kernel.LAYER_NORM, size, [gains, biases, np.array([eps])])


def affine(x: Tensor, factor: Tensor | float = 1, shift: Tensor | float = 0) -> Layer:
    size = x.numel()
    return Layer(kernel.AFFINE, size, [vector(factor, size), vector(shift, size)])


def with_vectors(kind: int, x: Tensor, *vectors: Tensor) -> Layer:
    return Layer(kind, x.numel(), [vector(each, x.numel()) for each in vectors])


def normalizer(x: Tensor, dim: int, keepdim: bool) -> Layer:
    require(dim == -1 and keepdim)
    return Layer(NORMALIZER, 0, [])


def over_the_actions(
    kind: int, x: Tensor, dim: int | None, _stacklevel: int = 0, dtype: None = None
) -> Layer:
    require(x.shape == (1, x.numel()) and dim in (-1, 1, None) and dtype is None)
    return activation(kind, x)


def dropout(x: Tensor, p: float, training: bool, inplace: bool) -> None:
    require(not training or p == 0)


def no_layer(x: Tensor, *shape: object) -> None:
    """The numbers stay as they are."""


LAYER_OF: dict[Callable, Callable[..., Layer | None]] = {
    functional.linear: linear,
    **dict.fromkeys([functional.relu, torch.relu, Tensor.relu], partial(activation, kernel.RELU)),
    **dict.fromkeys([torch.tanh, Tensor.tanh], partial(activation, kernel.TANH)),
    **dict.fromkeys([torch.sigmoid, Tensor.sigmoid], partial(activation, kernel.SIGMOID)),
    functional.silu: partial(activation, kernel.SILU),
    functional.leaky_relu: leaky_relu,
    functional.elu: elu,
    functional.gelu: gelu,
    functional.layer_norm: layer_norm,
    functional.dropout: dropout,
    Tensor.add: lambda x, other: affine(x, shift=other),
    Tensor.sub: lambda x, other: affine(x, shift=-other),
    Tensor.mul: lambda x, other: affine(x, factor=other),
    Tensor.div: lambda x, other: affine(x, factor=1 / other),
    **dict.fromkeys([torch.exp, Tensor.exp], partial(activation, kernel.EXP)),
    **dict.fromkeys([torch.log, Tensor.log], partial(activation, kernel.LOG)),
    **dict.fromkeys(
        [functional.softmax, torch.softmax, Tensor.softmax],
        partial(over_the_actions, kernel.SOFTMAX),
    ),
    **dict.fromkeys(
        [functional.log_softmax, torch.log_softmax, Tensor.log_softmax],
        partial(over_the_actions, kernel.LOG_SOFTMAX),
    ),
    Tensor.logsumexp: normalizer,
    Tensor.sum: normalizer,
    scaling.standardized: partial(with_vectors, STANDARDIZE),
    scaling.into_box: partial(with_vectors, kernel.INTO_BOX),
    torch.as_tensor: lambda x: None,
    Tensor.float: no_layer,
    Tensor.unflatten: no_layer,
}
ASKS_ONLY_THE_SHAPE = (Tensor.dim, Tensor.size, Tensor.shape.__get__)  # type: ignore[attr-defined]


def is_normalizer_of(longer: Chain, chain: Chain) -> bool:
    if len(longer) != len(chain) + 1 or longer[-1].kind != NORMALIZER:
        return False
    return all(ours is theirs for ours, theirs in zip(chain, longer[:-1], strict=True))


class Tracer(TorchFunctionMode):
    """Follows the state through `forward`. A tensor that does not depend on it is a constant."""

    def __init__(self, states: Tensor) -> None:
        super().__init__()
        self.chains: dict[int, Chain] = {}
        self.alive: list[Tensor] = []  # so that no id is used twice
        self.follow(states, ())

    def follow(self, tensor: Tensor, chain: Chain) -> None:
        self.chains[id(tensor)] = chain
        self.alive.append(tensor)

    def followed_among(self, values: tuple | list) -> list[Tensor]:
        found = []
        for value in values:
            if isinstance(value, (tuple, list)):
                found += self.followed_among(value)
            elif id(value) in self.chains:
                found.append(value)
        return found

    def is_the_same_in_every_state(self, transform: Transform) -> bool:
        if type(transform) is AffineTransform:
            return not self.followed_among([transform.loc, transform.scale])
        return type(transform) is TanhTransform

    def __torch_function__(
        self, function: Callable, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        followed = self.followed_among([*args, *kwargs.values()])
        if not followed or function in ASKS_ONLY_THE_SHAPE:
            return function(*args, **kwargs)
        require(len(args) > 0 and followed[0] is args[0])
        chain = self.chain_after(function, followed, args, kwargs)
        result = function(*args, **kwargs)
        self.follow(result[0] if function is torch.broadcast_tensors else result, chain)
        return result

    def chain_after(
        self, function: Callable, followed: list[Tensor], args: tuple, kwargs: dict
    ) -> Chain:
        chain = self.chains[id(followed[0])]
        if function in (Tensor.sub, Tensor.div) and len(followed) == 2:  # as in `Categorical`
            normalized = self.chains[id(followed[1])]
            require(is_normalizer_of(normalized, chain))
            return normalized
        require(len(followed) == 1)
        if function is torch.broadcast_tensors:  # as in `Normal`
            return chain
        require(function in LAYER_OF)
        try:
            layer = LAYER_OF[function](*args, **kwargs)
        except TypeError:  # an argument that the layer does not know
            raise NotCompilable from None
        return chain if layer is None else (*chain, layer)


class CompiledPolicy:
    """The policy with its present weights. Calling it gives the logits, or the Gaussian's mean."""

    def __init__(self, policy: nn.Module, state_size: int) -> None:
        states = torch.zeros(1, state_size, dtype=torch.float32)
        with torch.no_grad(), Tracer(states) as tracer:
            base, self.transforms = base_and_transforms(policy(states))
            parts = standard_form(base)
        require(all(map(tracer.is_the_same_in_every_state, self.transforms)))

        self.sd = None  # of a Gaussian
        if isinstance(parts, Normal) and id(parts.scale) not in tracer.chains:
            self.sd = parts.scale.detach().numpy().ravel().copy()
            outputs = parts.loc
            layers = list(tracer.chains.get(id(outputs), ()))
        elif isinstance(parts, Categorical):
            outputs = parts.logits if has_logits(parts) else parts.probs
            layers = list(tracer.chains.get(id(outputs), ()))[:-1]  # without the NORMALIZER
            if layers and not has_logits(parts):
                layers.append(activation(kernel.LOG, outputs))
        else:
            raise NotCompilable
        self.shape = tuple(outputs.shape[1:])

        self.scaling = np.array([[0], [1], [np.inf]]).repeat(state_size, axis=1)
        if layers and layers[0].kind == STANDARDIZE:
            self.scaling[:2] = layers.pop(0).arrays
            self.scaling[2] = scaling.CLIP
        require(len(layers) > 0 and layers[-1].outputs == outputs.numel())
        require(all(layer.kind not in (STANDARDIZE, NORMALIZER) for layer in layers))
        require(layers[0].kind != kernel.AFFINE)  # in float32, it could blur a large reading
        self.table, self.numbers = pack(layers)

    def __call__(self, state: np.ndarray) -> np.ndarray:
        outputs = kernel.network(self.table, self.numbers, self.scaling, state)
        return outputs.reshape(self.shape)


def pack(layers: list[Layer]) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's table, and its one array of numbers. Each layer starts on a cache line."""
    rows = []
    places = []
    end = 0
    for layer in layers:
        end += -end % CACHE_LINE
        rows.append([layer.kind, layer.outputs, end])
        for array in layer.arrays:
            places.append((end, array))
            end += array.size
    numbers = torch.zeros(end, dtype=torch.float32).numpy()  # torch aligns its memory
    for start, array in places:
        numbers[start : start + array.size].reshape(array.shape)[...] = array
    return np.array(rows), numbers
