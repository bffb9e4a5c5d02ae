"""What the script hands to this package, and what comes of one training run."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from reinforce_lab.errors import BadInput
from reinforce_lab.play.environments import Statistics
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.randomness import import_alike, module_name

REFERENCE = "vanilla"  # the method that every other is measured against
ESTIMATORS = {  # short names for methods that load as a user's do
    "clock-only": "reinforce_estimators:ClockOnly",
    "leave-one-out": "reinforce_estimators:LeaveOneOut",
    "grpo": "reinforce_estimators:GRPO",
    "standardized": "reinforce_estimators:Standardized",
    "gae": "reinforce_estimators:GAE",
}

PER_EPISODE = ("return", "steps", "advantage_mean", "advantage_std")
FROM_SECOND_UPDATE = ("grad_variance", "grad_variance_without", "loss_variance")
CURVES = (*PER_EPISODE, "update_episode", "loss", *FROM_SECOND_UPDATE)  # all others are per update


@dataclass(frozen=True)
class Algorithm:
    """The parts of the script, which this package never imports."""

    settings_type: type
    methods: Mapping[str, type]
    make_env: Callable[..., gym.Env]
    policy_type: type
    play_episode: Callable[..., Episode]
    batch_loss: Callable[..., Any]
    update: Callable[..., Any]
    train: Callable[..., "Run"]

    def __post_init__(self) -> None:
        # A method's module imports the script, and must get the very copy that is running.
        if self.train.__module__ in ("__main__", "__mp_main__"):
            sys.modules["reinforce_with_baseline"] = sys.modules[self.train.__module__]

    @property
    def method_names(self) -> list[str]:
        return list(dict.fromkeys([*self.methods, *ESTIMATORS]))

    def method(self, name: str) -> Any:
        """The class for one of `method_names`, or for `module:Class`."""
        if name in self.methods:
            return self.methods[name]
        module, _, class_name = ESTIMATORS.get(name, name).rpartition(":")
        if not module:
            raise BadInput(
                f"--methods: unknown method {name!r}; choose from {', '.join(self.method_names)}, "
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
    curves: dict[str, np.ndarray] = field(repr=False)
    probes: list[dict[str, Any]] = field(default_factory=list, repr=False)
    probe_sample: Tensor = field(default_factory=lambda: torch.empty(0, 2), repr=False)
    policy: dict[str, Tensor] = field(default_factory=dict, repr=False)
    baseline: dict[str, Tensor] = field(default_factory=dict, repr=False)
    note: str = ""
    reward_threshold: float | None = None
    wrappers: Statistics = field(default_factory=list, repr=False)
    scene: dict[str, Any] = field(default_factory=dict, repr=False)
    rescales: bool = False
    code: str = ""  # the digest of the code that trained it, if it was saved

    @property
    def own_curves(self) -> list[str]:
        return [name for name in self.curves if name not in CURVES]

    def episodes_of(self, name: str) -> np.ndarray:
        """The episode, counted from 1, at which each value of a curve was taken."""
        if name in PER_EPISODE:
            return np.arange(1, len(self.curves[name]) + 1)
        return self.curves["update_episode"][name in FROM_SECOND_UPDATE :][: len(self.curves[name])]


def as_arrays(curves: Mapping[str, Any]) -> dict[str, np.ndarray]:
    whole, curves = ("steps", "update_episode"), {**dict.fromkeys(CURVES, ()), **curves}
    return {k: np.asarray(curve, np.int64 if k in whole else float) for k, curve in curves.items()}
