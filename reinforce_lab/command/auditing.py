"""Run an audit from Python, in this process."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from reinforce_lab.errors import BadInput
from reinforce_lab.measure.algorithm import Algorithm, Method
from reinforce_lab.measure.audit import audit_seed, check_audit_size
from reinforce_lab.plain_values import as_json
from reinforce_lab.report.audit_table import Audit
from reinforce_lab.settings import SEEDS, Range, whole_number

if TYPE_CHECKING:
    from reinforce_with_baseline import Settings


def audit_methods(
    algorithm: Algorithm,
    settings: Settings,
    methods: Sequence[Method],
    episodes: int,
    seeds: Iterable[int],
) -> Audit:
    if isinstance(methods, str | type):
        methods = [methods]
    settings = algorithm.completed(settings, *methods)
    names = [algorithm.name_of(method) for method in methods]
    if not isinstance(seeds, Iterable):
        raise BadInput(f"seeds must list the seeds, as in seeds=range({seeds}) or seeds=[{seeds}]")
    seeds = [whole_number("seed", seed, SEEDS) for seed in seeds]
    for what, given in (("methods", names), ("seeds", seeds)):
        if not given or len(set(given)) < len(given):
            raise BadInput(f"an audit needs one or more {what}, and each only once; not {given}")
    episodes = whole_number("audit", episodes, Range(1))
    check_audit_size(episodes, settings)

    found = [audit_seed(algorithm, settings, methods, episodes, seed, ignore) for seed in seeds]
    config = as_json(settings) | {"methods": names, "seed": seeds[0], "audit": episodes}
    return Audit(found, config)


def ignore(done: int, recent_return: float = 0) -> None:
    """There is no progress bar."""
