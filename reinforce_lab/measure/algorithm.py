"""The parts of the script that this package calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeGuard

import gymnasium as gym

from reinforce_lab.errors import BadInput
from reinforce_lab.measure import batches
from reinforce_lab.play.environments import with_switches
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.importing import import_users_module, module_name
from reinforce_lab.settings import check, with_counts

if TYPE_CHECKING:
    from reinforce_lab.measure.run import Run
    from reinforce_with_baseline import Baseline, Estimate, Policy, Settings

SCRIPT = "reinforce_with_baseline"
REFERENCE = "vanilla"  # the method that every other is measured against
ESTIMATORS = {  # short names for methods that load as a user's do
    "weighted": "reinforce_estimators:Weighted",
    "whole-return": "reinforce_estimators:WholeReturn",
    "clock-only": "reinforce_estimators:ClockOnly",
    "leave-one-out": "reinforce_estimators:LeaveOneOut",
    "grpo": "reinforce_estimators:GRPO",
    "dr-grpo": "reinforce_estimators:DrGRPO",
    "rloo": "reinforce_estimators:RLOO",
    "standardized": "reinforce_estimators:Standardized",
    "gae": "reinforce_estimators:GAE",
}

Method = str | type["Baseline"]  # a name, or the class itself
Estimator = Callable[[list[Episode]], "Estimate"]  # `batch_loss`, for one policy and baseline


def is_baseline_class(thing: object) -> TypeGuard[type[Baseline]]:
    """`issubclass` cannot tell, as every run of the script makes a `Baseline` of its own."""
    return isinstance(thing, type) and hasattr(thing, "advantages") and hasattr(thing, "learn")


def compares_with_vanilla(settings: Settings, method: str) -> bool:
    """Whether a run also measures the variance that its episodes have without a baseline."""
    return settings.probe_episodes > 0 and method != REFERENCE


@dataclass(frozen=True)
class Algorithm:
    """The script hands its own parts over in this, so that any edit to them reaches the package."""

    settings_type: type[Settings]
    methods: Mapping[str, type[Baseline]]
    make_env: Callable[..., gym.Env]
    policy_type: type[Policy]
    play_episode: Callable[..., Episode]
    play_batch: Callable[..., list[Episode]]
    batch_loss: Callable[..., Estimate]
    update: Callable[..., Estimate]
    train: Callable[..., Run]

    @property
    def method_names(self) -> list[str]:
        return list(dict.fromkeys([*self.methods, *ESTIMATORS]))

    def method(self, name: Method) -> type[Baseline]:
        """The class for one of `method_names`, or for `module:Class`. A class stands for itself."""
        if is_baseline_class(name):
            return name
        if not isinstance(name, str):
            raise BadInput(f"a method is a name or a subclass of Baseline, not {name!r}")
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
        if not is_baseline_class(found):
            raise BadInput(f"--methods {name}: {module} has no Baseline named {class_name!r}")
        return found

    def name_of(self, method: Method) -> str:
        if isinstance(method, str):
            return method
        for name, known in self.methods.items():
            if known is method:
                return name
        return method.__name__

    def completed(self, settings: Settings, *methods: Method) -> Settings:
        """Check the settings for these methods, and fill in the lengths that were left open."""
        settings = with_counts(settings)
        check(settings)
        settings = with_switches(settings)
        by_name = {self.name_of(method): self.method(method) for method in methods}
        return batches.completed(settings, by_name)

    def estimator(self, policy: Policy, baseline: Baseline, settings: Settings) -> Estimator:
        return lambda batch: self.batch_loss(policy, baseline, batch, settings)
