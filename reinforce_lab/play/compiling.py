"""Copy a policy's layers into the form that kernel.py runs."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reinforce_lab.play import kernel
from reinforce_lab.play.scaling import CLIP, IntoBox, RawUnits, Standardize

CACHE_LINE = 16  # numbers of float32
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
    """The policy does something that the kernel cannot."""


class Layer(NamedTuple):
    kind: int
    outputs: int
    arrays: list[np.ndarray]  # its numbers, in the order in which the kernel reads them


def vector(tensor: Tensor | None, length: int, default: float = 0) -> np.ndarray:
    if tensor is None:
        return np.full(length, default)
    if tensor.shape != (length,):
        raise NotCompilable
    return tensor.detach().numpy()


def compile_layer(layer: nn.Module, inputs: int) -> Layer:
    if isinstance(layer, nn.Linear) and layer.in_features == inputs:
        outputs = layer.out_features
        weight = layer.weight.detach().numpy()
        if outputs >= kernel.NARROW:
            weight = weight.T
        return Layer(kernel.LINEAR, outputs, [vector(layer.bias, outputs), weight])
    if isinstance(layer, IntoBox):
        box = (layer.middle, layer.half_width, layer.bounded)
        return Layer(kernel.INTO_BOX, inputs, [vector(part, inputs) for part in box])
    if isinstance(layer, nn.LayerNorm):
        gains = vector(layer.weight, inputs, default=1)
        biases = vector(layer.bias, inputs)
        return Layer(kernel.LAYER_NORM, inputs, [gains, biases, np.array([layer.eps])])
    if type(layer) in ACTIVATIONS:
        slope = getattr(layer, "negative_slope", getattr(layer, "alpha", 0))
        return Layer(ACTIVATIONS[type(layer)], inputs, [np.array([slope])])
    raise NotCompilable


def working_modules(policy: nn.Module) -> list[nn.Module]:
    """The innermost modules, in the order in which the policy holds them."""
    idle: list[type] = [nn.Identity, RawUnits]
    if not policy.training:
        idle.append(nn.Dropout)
    modules = [module for _, module in policy.named_modules(remove_duplicate=False)]
    innermost = [module for module in modules if not list(module.children())]
    return [module for module in innermost if type(module) not in idle]


class CompiledNetwork:
    """A guess at the policy: its layers with their present weights, run one after the other."""

    def __init__(self, policy: nn.Module, inputs: int, outputs: int) -> None:
        modules = working_modules(policy)
        self.scaling = np.array([[0], [1], [np.inf]]).repeat(inputs, axis=1)
        if modules and isinstance(modules[0], Standardize):
            self.scaling[0] = modules[0].mean.numpy()
            self.scaling[1] = modules[0].inverse_sd.numpy()
            self.scaling[2] = CLIP
            del modules[0]
        layers = []
        for module in modules:
            layers.append(compile_layer(module, inputs))
            inputs = layers[-1].outputs
        if not layers or layers[-1].outputs != outputs:
            raise NotCompilable
        self.table, self.numbers = pack(layers)

    def __call__(self, state: np.ndarray) -> np.ndarray:
        return kernel.network(self.table, self.numbers, self.scaling, state)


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
    numbers = torch.empty(end, dtype=torch.float32).numpy()  # torch aligns its memory
    for start, array in places:
        numbers[start : start + array.size].reshape(array.shape)[...] = array
    return np.array(rows), numbers
