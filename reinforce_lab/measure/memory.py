"""Refuse, before training, what cannot fit into memory.

These are lower bounds. They count only arrays that are sure to be held at the same time.
"""

from __future__ import annotations

import math
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
from torch import nn

from reinforce_lab.errors import BadInput
from reinforce_lab.measure.algorithm import compares_with_vanilla
from reinforce_lab.measure.batches import fewest_episodes_in_a_batch
from reinforce_lab.measure.tally import BLOCKS
from reinforce_lab.measure.variance import trainable
from reinforce_lab.play.scaling import linear_layers
from reinforce_lab.play.spaces import Task

if TYPE_CHECKING:
    from reinforce_with_baseline import Settings

FLOAT32 = 4  # bytes
CURVES_OF_AN_EPISODE = 32  # bytes
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

Needs = dict[str, float]  # bytes, by the flags that decide them


def memory_limit() -> int:
    """In bytes. psutil knows the machine, but not a container's share of it."""
    limits = [psutil.virtual_memory().total]
    for name in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or one whose limit is "max"
            limits.append(int(Path(name).read_text()))
    return min(limits)


def check_memory(needs: Needs) -> None:
    total = sum(needs.values())
    limit = memory_limit()
    if total > limit:
        to_blame = max(needs, key=lambda flags: needs[flags])
        raise BadInput(
            f"{to_blame}: this needs at least {total / 1e9:,.1f} GB of memory, "
            f"and there are {limit / 1e9:,.1f} GB"
        )


def needs_of_run(settings: Settings, task: Task, policy: nn.Module, method: str) -> Needs:
    episodes = settings.episodes or math.inf
    steps = settings.total_steps or math.inf
    batch_episodes = fewest_episodes_in_a_batch(settings)
    most_episodes_in_a_batch = settings.batch_steps + batch_episodes
    most_steps_in_a_batch = settings.batch_steps + batch_episodes * task.step_limit
    updates = min(episodes / most_episodes_in_a_batch, steps / most_steps_in_a_batch)
    steps_in_a_batch = min(max(settings.batch_steps, batch_episodes), episodes, steps)

    windows = 2 if compares_with_vanilla(settings, method) else 1
    numbers_a_step = task.state_size + sum(layer.out_features for layer in linear_layers(policy))
    return {
        "--hidden": 4 * gradient_size(policy),  # the weights, their gradient and Adam's two means
        "--window and --hidden": windows * min(settings.window, updates) * gradient_size(policy),
        "--batch-steps and --hidden": FLOAT32 * numbers_a_step * steps_in_a_batch,
    }


def needs_of_audit(policy: nn.Module, methods: int) -> Needs:
    tallies = methods + 3  # the reference and its two controls have one each
    return {"--audit, --methods and --hidden": tallies * BLOCKS * gradient_size(policy)}


def needs_of_reports(episodes: int) -> Needs:
    return {"--episodes and --num-seeds": CURVES_OF_AN_EPISODE * episodes}


def gradient_size(policy: nn.Module) -> int:
    return FLOAT32 * sum(weight.numel() for weight in trainable(policy))
