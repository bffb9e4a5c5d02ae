"""What a learner may skip: everything around the algorithm in reinforce_with_baseline.py.

Imports point one way: command → report → store → measure → play.
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    """`load_results` and `figures` load on first use, so that training needs no plotting."""
    if name == "load_results":
        return import_module(".report.loading", __name__).load_results
    if name == "figures":
        return import_module(".report.figures", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
