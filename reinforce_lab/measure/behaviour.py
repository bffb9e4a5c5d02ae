"""A sample of what a run's networks did, to tell later whether today's code still does the same."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from reinforce_lab.measure.run import Behaviour
from reinforce_lab.play.contract import differ
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.randomness import isolated

STEPS = 32
TOLERANCE = 3e-4  # another machine rounds differently


@contextmanager
def in_eval_mode(network: nn.Module) -> Iterator[None]:
    modes = {layer: layer.training for layer in network.modules()}
    network.eval()
    with isolated(0), torch.no_grad():
        yield
    for layer, was_training in modes.items():
        layer.training = was_training


def behaviour_of(policy: nn.Module, baseline: nn.Module, batch: list[Episode]) -> Behaviour:
    states = torch.cat([episode.states for episode in batch])
    actions = torch.cat([episode.actions for episode in batch])
    stride = len(states) // STEPS + 1
    # Each state also gets its neighbour's action, as a sure policy's own has log π ≈ 0 anyway.
    behaviour = Behaviour(
        states=torch.cat([states[::stride]] * 2),
        actions=torch.cat([actions[::stride], actions[::stride].roll(1, dims=0)]),
    )
    behaviour["log_probs"] = log_probs_of(policy, behaviour)
    has_network = len(list(baseline.parameters())) > 0
    if has_network:
        behaviour["first_states"] = batch[0].states[:STEPS].clone()
        behaviour["values"] = values_of(baseline, behaviour)
    return behaviour


def log_probs_of(policy: nn.Module, behaviour: Behaviour) -> Tensor:
    with in_eval_mode(policy):
        return policy(behaviour["states"]).log_prob(behaviour["actions"])


def values_of(baseline: nn.Module, behaviour: Behaviour) -> Tensor:
    with in_eval_mode(baseline):
        return baseline(behaviour["first_states"]).clone()


def is_same_policy(policy: nn.Module, behaviour: Behaviour) -> bool:
    if "log_probs" not in behaviour:  # files before format 5 cannot tell
        return True
    saved = behaviour["log_probs"]
    now = log_probs_of(policy, behaviour)
    return now.shape == saved.shape and not differ(now, saved, TOLERANCE)


def is_same_critic(baseline: nn.Module, behaviour: Behaviour) -> bool:
    if "values" not in behaviour:
        return True
    saved = behaviour["values"]
    size = saved.abs().max().item() or 1.0
    return not differ(values_of(baseline, behaviour) / size, saved / size, TOLERANCE)
