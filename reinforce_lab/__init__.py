"""What a learner may skip: everything around the algorithm in reinforce_with_baseline.py.

Imports point one way: scripts → command → report → store → measure → play. The package calls the
script's functions through an `Algorithm`, and imports its classes only for the type checker.
"""

from importlib import import_module
from typing import Any

from reinforce_lab.command.auditing import audit_methods
from reinforce_lab.command.export import export_run
from reinforce_lab.measure.agents import agent_of
from reinforce_lab.measure.algorithm import Algorithm, Method
from reinforce_lab.measure.recorder import Recorder
from reinforce_lab.measure.run import Run
from reinforce_lab.measure.trained import evaluate_run, restore_networks
from reinforce_lab.measure.variance import GradientCopy, WindowVariance, gradient_of, trainable
from reinforce_lab.play import environments, tasks
from reinforce_lab.play.episodes import Episode, FlatEnv, states_and_steps
from reinforce_lab.play.sampler import Sampler
from reinforce_lab.play.scaling import (
    IntoBox,
    RawUnits,
    Standardize,
    linear_layers,
    shrink_last_layer,
    update_standardizers,
)
from reinforce_lab.play.spaces import Task
from reinforce_lab.report.audit_table import Audit
from reinforce_lab.report.loading import load_results
from reinforce_lab.settings import POSITIVE, Range
from reinforce_lab.start_up import loading_libraries
from reinforce_lab.store.run_files import load_run

tasks.register()


def __getattr__(name: str) -> Any:
    """`figures` loads on first use, so that training does not wait for matplotlib."""
    if name == "figures":
        return import_module("reinforce_lab.report.figures")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
