"""Check a command's settings against their task, and list the runs that it asks for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from reinforce_lab.command.jobs import Job
from reinforce_lab.command.options import Options
from reinforce_lab.command.sources import note_files
from reinforce_lab.errors import BadInput
from reinforce_lab.measure import memory
from reinforce_lab.measure.algorithm import Algorithm
from reinforce_lab.measure.audit import check_audit_size
from reinforce_lab.notes import say_once
from reinforce_lab.plain_values import Config, as_json
from reinforce_lab.play.distributions import NoGreedyAction, require_greedy_action
from reinforce_lab.play.environments import find_id, time_limit
from reinforce_lab.play.episodes import FlatEnv
from reinforce_lab.play.randomness import isolated
from reinforce_lab.report.results import differing
from reinforce_lab.settings import SEEDS
from reinforce_lab.store.identity import code_digest

if TYPE_CHECKING:
    from reinforce_with_baseline import Settings


@dataclass
class Experiment:
    """Every method on every seed, reported on in one folder."""

    folder: Path
    jobs: list[Job]  # method by method, and within each seed by seed
    config: Config  # as in summary.json

    def jobs_of(self, method: str) -> list[Job]:
        return [job for job in self.jobs if job.method == method]


def plan_run(
    algorithm: Algorithm, settings: Settings, method: str, folder: Path, audited_methods: int = 0
) -> Job:
    """The job for seed 0, with the settings that were left open filled in."""
    settings = algorithm.completed(settings, method)
    settings = replace(settings, env=find_id(settings.env))
    with isolated(0), FlatEnv(algorithm.make_env(settings, 0), 0, "torch") as env:
        task = env.task
        policy = algorithm.policy_type(task, settings)
        code = code_digest(algorithm, method, settings.env, env.env)
    note_files()

    needs = memory.needs_of_run(settings, task, policy, method)
    if audited_methods:
        needs |= memory.needs_of_audit(policy, audited_methods)
    memory.check_memory(needs)

    limit = time_limit(settings)
    if limit is None:
        limit = task.step_limit
        say_once(
            f"{task.name} has no time limit, so episodes end after {limit} steps. "
            "--max-episode-steps changes that."
        )
    settings = replace(settings, value_lr=settings.value_lr or settings.lr, max_episode_steps=limit)
    return Job(algorithm, settings, method, 0, code, folder, sum(needs.values()))


def check_greedy_action(job: Job) -> None:
    with isolated(0), FlatEnv(job.algorithm.make_env(job.settings, 0), seed=0) as env:
        require_greedy_action(
            job.algorithm.policy_type(env.task, job.settings), env.task.state_size
        )


def plan_experiment(algorithm: Algorithm, settings: Settings, options: Options) -> Experiment:
    blocks_of_seeds = 2 if options.tune else 1
    last_seed = options.seed + blocks_of_seeds * options.num_seeds - 1
    if last_seed not in SEEDS:
        raise BadInput(f"--seed and --num-seeds go past the last seed, {SEEDS.high:,}")
    audited_methods = 0
    if options.audit:
        audited_methods = len(options.methods)
        settings = algorithm.completed(settings, *options.methods)  # they share their batches
        check_audit_size(options.audit, settings)
    else:
        runs = len(options.methods) * options.num_seeds
        memory.check_memory(memory.needs_of_reports(runs * (settings.episodes or 0)))
    templates = [
        plan_run(algorithm, settings, method, options.output_dir, audited_methods)
        for method in options.methods
    ]
    if options.eval_episodes:
        try:
            check_greedy_action(templates[0])
        except NoGreedyAction as reason:
            say_once(f"--eval-episodes will report only the sampled returns: {reason}.")
    return on_every_seed(templates, options)


def on_every_seed(templates: Sequence[Job], options: Options) -> Experiment:
    """From one job for each method."""
    folder = options.output_dir
    may_diverge = options.sweep is not None
    jobs = []
    for template in templates:
        for seed in range(options.seed, options.seed + options.num_seeds):
            jobs.append(replace(template, seed=seed, folder=folder, may_diverge=may_diverge))

    configs = [as_json(template.settings) for template in templates]
    config = configs[0]
    for name in differing(configs):
        config[name] = None
    reported = ["methods", "seed", "num_seeds"]
    reported += ["audit"] if options.audit else ["target_return", "against", "eval_episodes"]
    for name in reported:
        config[name] = as_json(getattr(options, name))
    return Experiment(folder, jobs, config)
