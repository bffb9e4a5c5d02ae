"""Write a trained policy to a file that needs torch alone."""

import io
import os

import gymnasium as gym
import numpy as np
import torch
from gymnasium import wrappers as stock
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from torch import Tensor, nn

from reinforce_lab.errors import BadInput, describe
from reinforce_lab.measure.agents import Agent
from reinforce_lab.measure.algorithm import Algorithm
from reinforce_lab.measure.run import Run
from reinforce_lab.measure.trained import reopened, require_same_policy
from reinforce_lab.play.distributions import greedy_actions
from reinforce_lab.play.spaces import ActionSpace, flattener, leaves
from reinforce_lab.store.files import expand_home


class Affine(nn.Module):
    """x·factor + shift, in float64."""

    def __init__(self, factor: np.ndarray | float, shift: np.ndarray | int) -> None:
        super().__init__()
        self.factor = nn.Buffer(torch.tensor(np.array(factor, float)))
        self.shift = nn.Buffer(torch.tensor(np.array(shift, float)))

    def forward(self, x: Tensor) -> Tensor:
        return x.double() * self.factor + self.shift


class Clip(nn.Module):
    def __init__(self, box: Box) -> None:
        super().__init__()
        self.low = nn.Buffer(torch.tensor(box.low.astype(float)))
        self.high = nn.Buffer(torch.tensor(box.high.astype(float)))

    def forward(self, x: Tensor) -> Tensor:
        return x.double().clamp(self.low, self.high)


def cannot_include(wrapper: gym.Wrapper) -> BadInput:
    return BadInput(
        f"export cannot include the wrapper {type(wrapper).__name__}. It knows only "
        "NormalizeObservation, FlattenObservation, ClipAction and RescaleAction. Use `agent`."
    )


def observation_layer(wrapper: gym.ObservationWrapper) -> nn.Module:
    if type(wrapper) is stock.FlattenObservation:
        return nn.Identity()
    if type(wrapper) is stock.NormalizeObservation:
        sd = np.sqrt(wrapper.obs_rms.var.ravel().astype(float) + wrapper.epsilon)
        return Affine(1 / sd, -wrapper.obs_rms.mean.ravel() / sd)
    raise cannot_include(wrapper)


def action_layer(wrapper: gym.ActionWrapper) -> nn.Module:
    box = wrapper.env.action_space
    if type(wrapper) is stock.ClipAction and isinstance(box, Box):
        return Clip(box)
    if type(wrapper) is stock.RescaleAction and isinstance(box, Box):
        at_zero = wrapper.action(np.zeros(box.shape))
        at_one = wrapper.action(np.ones(box.shape))
        return Affine(at_one - at_zero, at_zero)
    raise cannot_include(wrapper)


def into_space(space: ActionSpace) -> nn.Module:
    """From the policy's choice to an action of its space, as `Task.to_action` does."""
    return Clip(space) if isinstance(space, Box) else Affine(1, getattr(space, "start", 0))


class GreedyAgent(nn.Module):
    """From [N, size] flat observations to the N actions that the environment takes."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        space = agent.env.task.action_space
        self.observe = nn.Sequential(*map(observation_layer, agent.observation_wrappers))
        self.policy = agent.policy
        self.act = nn.Sequential(into_space(space), *map(action_layer, agent.action_wrappers))
        self.action_shape = space.shape or ()
        self.dtype = torch.from_numpy(np.zeros(1, agent.innermost.action_space.dtype)).dtype

    def forward(self, observations: Tensor) -> Tensor:
        pi = self.policy(self.observe(observations).float())
        choices = greedy_actions(pi)
        actions = self.act(choices.reshape(observations.shape[0], *self.action_shape))
        if not self.dtype.is_floating_point:
            actions = actions.round()
        return actions.to(self.dtype)


def export_run(algorithm: Algorithm, run: Run, path: str | os.PathLike) -> None:
    with reopened(algorithm, run, "evaluation") as player:
        require_same_policy(run, player)
        agent = Agent(player, greedy=True)
        module = GreedyAgent(agent).requires_grad_(False)
        observations = [observation for observation, _ in agent.trial()]
        space = agent.innermost.env.observation_space
        flatten = flattener(space)
        flat = torch.tensor(np.array([flatten(each) for each in observations], np.float32))
        expected = np.array([agent(each) for each in observations], float)
        try:
            any_number = {0: torch.export.Dim("observations")}
            # An older torch is strict by default, and then cannot follow a distribution.
            program = torch.export.export(
                module, (flat,), dynamic_shapes=(any_number,), strict=False
            )
        except Exception as error:
            raise BadInput(f"torch cannot export this policy: {describe(error)}") from error

    actions = program.module()(flat).double().numpy()
    tolerance = 1e-3 * np.ptp(expected) + 1e-5 * abs(expected).max()
    if actions.shape != expected.shape or abs(actions - expected).max() > tolerance:
        raise BadInput(
            "the exported policy would not act as `agent` does, so nothing was written. "
            "Perhaps the observations need more digits than float32 has."
        )
    archive = io.BytesIO()
    torch.export.save(program, archive)
    expand_home(path).write_bytes(archive.getbuffer())
    print(f"Wrote {path}. Its input is float32, of shape [N, {flat.shape[1]}]:")
    print(*layout_of(space), sep="\n")


def layout_of(space: gym.Space) -> list[str]:
    """A line for each part of the observation, with the columns that it fills."""
    lines = []
    first = 0
    for path, part in leaves(space):
        last = first + gym.spaces.flatdim(part) - 1
        columns = f"columns {first} to {last}" if last > first else f"column {first}"
        line = f"  {columns}: observation{path}"
        if isinstance(part, Discrete):
            line += ", one-hot"
        elif isinstance(part, MultiDiscrete):
            line += ", each of its numbers one-hot"
        elif len(part.shape or ()) > 1:
            line += ", row by row"
        lines.append(line)
        first = last + 1
    return lines
