"""The parts of the script that this package calls."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import gymnasium as gym

from reinforce_lab.errors import BadInput
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.importing import import_users_module, module_name

if TYPE_CHECKING:
    from reinforce_lab.measure.run import Run
    from reinforce_with_baseline import Baseline, Estimate, Policy, Settings

SCRIPT = "reinforce_with_baseline"
REFERENCE = "vanilla"  # the method that every other is measured against
ESTIMATORS = {  # short names for methods that load as a user's do
    "clock-only": "reinforce_estimators:ClockOnly",
    "leave-one-out": "reinforce_estimators:LeaveOneOut",
    "grpo": "reinforce_estimators:GRPO",
    "standardized": "reinforce_estimators:Standardized",
    "gae": "reinforce_estimators:GAE",
}

Estimator = Callable[[list[Episode]], "Estimate"]  # `batch_loss`, for one policy and baseline


@dataclass(frozen=True)
class Algorithm:
    """The script hands its own parts over in this, so that any edit to them reaches the package."""

    settings_type: type[Settings]
    methods: Mapping[str, type[Baseline]]
    make_env: Callable[..., gym.Env]
    policy_type: type[Policy]
    play_episode: Callable[..., Episode]
    batch_loss: Callable[..., Estimate]
    update: Callable[..., Estimate]
    train: Callable[..., Run]

    def __post_init__(self) -> None:
        # A method's module imports the script, and must get the very copy that is running.
        if self.train.__module__ in ("__main__", "__mp_main__"):
            sys.modules[SCRIPT] = sys.modules[self.train.__module__]

    @property
    def method_names(self) -> list[str]:
        return list(dict.fromkeys([*self.methods, *ESTIMATORS]))

    def method(self, name: str) -> type[Baseline]:
        """The class for one of `method_names`, or for `module:Class`."""
        if name in self.methods:
            return self.methods[name]
        module, _, class_name = ESTIMATORS.get(name, name).rpartition(":")
        if not module:
            raise BadInput(
                f"--methods: unknown method {name!r}; choose from {', '.join(self.method_names)}, "
                "or name your own as module:Class"
            )
        imported = import_users_module(module_name(module), f"--methods {name}")
        found = getattr(imported, class_name, None)
        if not isinstance(found, type) or not hasattr(found, "advantages"):
            raise BadInput(f"--methods {name}: {module} has no Baseline named {class_name!r}")
        return found

    def check_batch(self, name: str, settings: Settings) -> None:
        if self.method(name).needs_batch and settings.batch_episodes < 2:
            raise BadInput(
                f"--methods {name} compares the episodes of a batch, so it needs "
                "--batch-episodes of at least 2"
            )

    def estimator(self, policy: Policy, baseline: Baseline, settings: Settings) -> Estimator:
        return lambda batch: self.batch_loss(policy, baseline, batch, settings)
