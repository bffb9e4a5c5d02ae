"""Is this policy, or this environment, exactly what compiled.py implements?

People edit the script to try ideas, and an edit must never be skipped for the sake of speed.
"""

import inspect
from collections.abc import Callable
from typing import Any

from reinforce_lab.environments import layers
from reinforce_lab.softmax import Softmax

import gymnasium as gym
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from torch import Tensor, nn
from torch.distributions import Distribution, Independent, Normal
from torch.nn.functional import linear, relu
from torch.overrides import TorchFunctionMode

CARTPOLE_CONSTANTS = {
    name: value
    for name, value in vars(CartPoleEnv()).items()
    if isinstance(value, bool | float | str)
}


class CallLog(TorchFunctionMode):
    """Lists the torch functions that are called, however the caller is written."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable] = []

    def __torch_function__(
        self, func: Callable, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.calls.append(func)
        return func(*args, **(kwargs or {}))


def stock_layers(policy: nn.Module, state_size: int) -> list[Tensor] | None:
    """The weights and biases of a stock policy, or None for any other.

    Stock means that it makes the same torch calls as the reference below, with the same result.
    That catches a new activation, but also a hook, a temperature or a clamp that has not yet bit.
    """
    dense = [module for module in policy.modules() if type(module) is nn.Linear]
    if len(dense) != 3 or dense[0].in_features != state_size:
        return None
    if any(layer.bias is None or layer.weight.dtype != torch.float32 for layer in dense):
        return None
    tensors = [tensor for layer in dense for tensor in (layer.weight, layer.bias)]
    log_std = getattr(policy, "log_std", None)

    def reference(states: Tensor) -> Distribution:
        hidden = relu(linear(relu(linear(states, *tensors[:2])), *tensors[2:4]))
        outputs = linear(hidden, *tensors[4:])
        if log_std is None:
            return Softmax(outputs)
        return Independent(Normal(outputs, log_std.exp(), validate_args=False), 1)

    states = torch.linspace(-1, 1, 2 * state_size).view(2, state_size)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        with CallLog() as actual_log:
            actual = policy(states)
        try:
            with CallLog() as expected_log:
                expected = reference(states)
        except RuntimeError:  # the three layers do not even chain
            return None
        if actual_log.calls != expected_log.calls or type(actual) is not type(expected):
            return None
        actions = expected.sample()
        return tensors if actual.log_prob(actions).equal(expected.log_prob(actions)) else None


def is_stock_cartpole(env: gym.Env) -> bool:
    """Gymnasium's own class with its own constants, and no wrapper that changes a step."""
    *wrappers, core = layers(env)
    harmless = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)
    if type(core) is not CartPoleEnv or any(type(each) not in harmless for each in wrappers):
        return False
    patched = any("step" in vars(layer) for layer in layers(env))
    if patched or inspect.getfile(CartPoleEnv.step) != inspect.getfile(CartPoleEnv):
        return False
    return has_stock_constants(core)


def has_stock_constants(cartpole: gym.Env) -> bool:
    return CARTPOLE_CONSTANTS.items() <= vars(cartpole).items()
