"""--sweep and --tune: one experiment for each value of a setting, and then one at the best."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, NamedTuple

from reinforce_lab.command.options import Options
from reinforce_lab.command.planning import Experiment, on_every_seed, plan_experiment
from reinforce_lab.command.spelling import numbers_or_words, plain_word, read_count
from reinforce_lab.errors import BadInput, RunFailed
from reinforce_lab.measure.algorithm import Algorithm
from reinforce_lab.plain_values import as_json, plain
from reinforce_lab.report.results import Sweep, SweptValue
from reinforce_lab.settings import (
    SEEDS,
    SWITCHES,
    TypeHint,
    bare,
    check_value,
    choices,
    hints,
    is_number_or_choice,
)
from reinforce_lab.store.files import safe_name

if TYPE_CHECKING:
    from reinforce_with_baseline import Settings


class SweepPlan(NamedTuple):
    name: str  # of a setting, or "seed"
    experiments: dict[SweptValue, Experiment]


def plan_sweep(algorithm: Algorithm, settings: Settings, options: Options) -> SweepPlan:
    if options.typed.count("sweep") > 1:
        raise BadInput("--sweep is given twice: it takes one flag, with all its values")
    name, values = read_sweep(options.sweep or (), type(settings))
    if options.tune and name == "seed":
        raise BadInput("--tune chooses the value of a setting, so it cannot go with --sweep seed")

    experiments = {}
    for value in values:
        folder = options.output_dir / f"sweep_{name}" / safe_name(str(plain(value)))
        its_options = replace(options, output_dir=folder)
        its_settings = settings
        if name == "seed":
            its_options.seed = first_seeds(values, options.num_seeds)[value]
        else:
            its_settings = replace(settings, **{name: value})
        experiment = plan_experiment(algorithm, its_settings, its_options)
        if options.tune:
            experiment.config["eval_episodes"] = 0  # only the tuned policies are evaluated
        experiments[plain(value)] = experiment
    return SweepPlan(name, experiments)


def first_seeds(asked: list[int], count: int) -> dict[int, int]:
    """Where each block of seeds starts. It moves up until it overlaps no lower one."""
    starts = {}
    first_free = 0
    for seed in sorted(asked):
        starts[seed] = max(seed, first_free)
        first_free = starts[seed] + count
    return starts


def read_sweep(typed: Iterable[str], settings_type: type) -> tuple[str, list]:
    """The name of a setting or `seed`, and its values."""
    typed_name, *rest = re.split(r"[\s,=]+", " ".join(typed).strip(), maxsplit=1)
    texts = numbers_or_words(rest)
    if not texts:
        raise BadInput("--sweep needs a flag's name and its values, as in: --sweep lr 5e-4 2e-3")

    fields = hints(settings_type) | {"seed": Annotated[int, SEEDS]}
    known = [name for name, hint in fields.items() if is_number_or_choice(hint)]
    name = typed_name.lstrip("-").replace("-", "_").lower()
    if name not in known:
        raise BadInput(f"--sweep takes a number or choice of a run: {', '.join(known)}; not {name}")
    values = []
    for text in texts:
        value = read_value(text, fields[name])
        check_value(name, value, fields[name])
        if value in values:
            raise BadInput(f"--sweep: the value {plain(value)} is given twice")
        values.append(value)
    return name, values


def read_value(text: str, hint: TypeHint) -> object:
    """What cannot be read stays text, which the check then refuses."""
    if choices(hint):
        spellings = {plain_word(str(plain(choice))): choice for choice in choices(hint)}
        if bare(hint) is bool:
            spellings |= SWITCHES
        return spellings.get(plain_word(text), text)
    with suppress(ValueError):
        return read_count(text) if bare(hint) is int else float(text)
    return text


def plan_tuned(plan: SweepPlan, sweep: Sweep, options: Options) -> Experiment:
    """Each method at its best value, on seeds that the choice has not seen."""
    best = {method: best_value(sweep, method) for method in options.methods}
    templates = [plan.experiments[value].jobs_of(method)[0] for method, value in best.items()]
    fresh_seed = options.seed + options.num_seeds
    tuned = on_every_seed(templates, replace(options, seed=fresh_seed, sweep=None))

    is_numeric = all(type(value) in (int, float) for value in sweep)
    edges = (min(sweep), max(sweep)) if is_numeric else ()
    at_edge = [method for method, value in best.items() if value in edges]
    tuned.config["tuned"] = as_json({"name": plan.name, "values": best, "at_edge": at_edge})
    return tuned


def best_value(sweep: Sweep, method: str) -> SweptValue:
    values = [value for value, results in sweep.items() if method in results.runs]
    if not values:
        raise RunFailed(f"--tune: {method} diverged at every value")

    def merit(value: SweptValue) -> tuple[float | None, float | None]:
        summary = sweep[value].summary[method]
        return summary["final_return"]["mean"], summary["mean_return"]["mean"]  # this settles ties

    return max(values, key=merit)
