"""Which settings are acceptable. docs/reference.md lists the same limits."""

import math
from collections.abc import Collection
from dataclasses import Field
from typing import Any, ClassVar, Protocol

from reinforce_lab.environments import Task
from reinforce_lab.errors import BadInput

RANGES = {
    "episodes": (1, 1_000_000),
    "gamma": (0, 1),
    "hidden": (1, 4096),
    "value_hidden": (1, 4096),
    "batch_episodes": (1, 10_000),
    "window": (2, 100_000),
    "probe_episodes": (0, 100_000),
    "max_episode_steps": (1, 1_000_000),
    "seed": (0, 2**32 - 1),
    "num_seeds": (1, 1000),
    "workers": (1, 256),
}
CHOICES = {"loss_reduction": ("sum", "mean"), "rollout": ("auto", "gymnasium")}
MOST_NUMBERS_HELD = 10**9  # 4 GB of float32


class RunSettings(Protocol):
    """The part of the script's `Settings` that this package reads."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    env: str
    episodes: int
    lr: float
    value_lr: float | None
    hidden: int
    value_hidden: int
    batch_episodes: int
    window: int
    probe_episodes: int
    max_episode_steps: int | None


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_values(values: dict[str, Any]) -> None:
    for name, value in values.items():
        if value is None:
            continue
        if name in RANGES:
            low, high = RANGES[name]
            if not low <= value <= high:
                raise BadInput(f"{flag(name)} must be from {low} to {high:,}, not {value}")
        if name in CHOICES and value not in CHOICES[name]:
            raise BadInput(f"{flag(name)} must be {' or '.join(CHOICES[name])}, not {value!r}")
        if name in ("lr", "value_lr") and not 0 < value < math.inf:
            raise BadInput(f"{flag(name)} must be positive and finite, not {value}")
        if isinstance(value, float) and not math.isfinite(value):
            raise BadInput(f"{flag(name)} must be finite, not {value}")
        if name == "probe_episodes" and value == 1:
            raise BadInput("--probe-episodes must be 0 (off) or at least 2: a variance needs two")


def check_run(settings: RunSettings, method: str, seed: int, known: Collection[str]) -> None:
    check_values(vars(settings) | {"seed": seed})
    check_method(method, known)


def check_method(method: str, known: Collection[str]) -> None:
    if method not in known:
        raise BadInput(f"--methods: unknown method {method!r}; choose from {', '.join(known)}")


def check_memory(settings: RunSettings, task: Task) -> None:
    """Refuse sizes that are each within range, but together would exhaust the memory."""
    if task.step_limit > RANGES["max_episode_steps"][1]:
        raise BadInput(
            f"{task.name} allows {task.step_limit:,} steps an episode: "
            f"set --max-episode-steps to at most {RANGES['max_episode_steps'][1]:,}"
        )
    updates = math.ceil(settings.episodes / settings.batch_episodes)
    weights = settings.hidden * (task.state_size + settings.hidden + task.action_size)
    batch_steps = min(settings.batch_episodes, settings.episodes) * task.step_limit
    widest = max(task.state_size, settings.hidden, settings.value_hidden)
    held = {
        "--window and --hidden": min(settings.window, updates) * weights,
        "--batch-episodes, --max-episode-steps and the widest layer": batch_steps * widest,
    }
    for flags, numbers in held.items():
        if numbers > MOST_NUMBERS_HELD:
            raise BadInput(
                f"{flags} together would hold {numbers:,} numbers in memory; "
                f"the limit is {MOST_NUMBERS_HELD:,}"
            )
