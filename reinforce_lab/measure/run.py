"""What the script hands to this package, and what comes of one training run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from torch import Tensor

from reinforce_lab.errors import BadInput
from reinforce_lab.play.environments import Statistics
from reinforce_lab.play.randomness import import_alike, module_name

REFERENCE = "vanilla"  # the method that every other is measured against

PER_EPISODE = ("return", "steps", "advantage_mean", "advantage_std")
PER_UPDATE = ("update_episode", "loss")
FROM_SECOND_UPDATE = ("grad_variance", "loss_variance")
CURVES = PER_EPISODE + PER_UPDATE + FROM_SECOND_UPDATE


class Algorithm(NamedTuple):
    """The parts of the script, which this package never imports."""

    settings_type: type
    methods: Mapping[str, type]
    make_env: Callable[..., gym.Env]
    policy_type: type
    play_episode: Callable[..., tuple]
    batch_loss: Callable[..., Any]
    train: Callable[..., "Run"]

    def method(self, name: str) -> Any:
        """The class for a name in `methods`, or for `module:Class`."""
        if name in self.methods:
            return self.methods[name]
        module, _, class_name = name.rpartition(":")
        if not module:
            raise BadInput(
                f"--methods: unknown method {name!r}; choose from {', '.join(self.methods)}, "
                "or name your own as module:Class"
            )
        found = getattr(import_alike(module_name(module), f"--methods {name}"), class_name, None)
        if not (isinstance(found, type) and hasattr(found, "advantages")):
            raise BadInput(f"--methods {name}: {module} has no Baseline named {class_name!r}")
        return found

    def check_batch(self, name: str, settings: Any) -> None:
        if self.method(name).needs_batch and settings.batch_episodes < 2:
            raise BadInput(
                f"--methods {name} compares the episodes of a batch, so it needs "
                "--batch-episodes of at least 2"
            )


@dataclass
class Run:
    """docs/reference.md describes the fields, under "Run files"."""

    method: str
    seed: int
    settings: dict[str, Any]
    curves: dict[str, np.ndarray]
    probes: list[dict[str, Any]]
    probe_sample: Tensor
    policy: dict[str, Tensor] = field(default_factory=dict, repr=False)
    baseline: dict[str, Tensor] = field(default_factory=dict, repr=False)
    note: str = ""
    reward_threshold: float | None = None
    wrappers: Statistics = field(default_factory=list)
    scene: dict[str, Any] = field(default_factory=dict, repr=False)
