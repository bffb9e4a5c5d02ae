"""--audit: measure the bias and the noise of each method, on every seed."""

from functools import partial

from reinforce_lab.command.options import Options
from reinforce_lab.command.planning import Experiment
from reinforce_lab.command.workers import run_all, worker_count
from reinforce_lab.measure.audit import SeedAudit, audit_seed
from reinforce_lab.measure.frozen import Advance
from reinforce_lab.report.audit_table import Audit
from reinforce_lab.store.jobs import Job


def audit_experiments(experiments: list[Experiment], options: Options) -> list[Audit]:
    leader = options.methods[0]  # the one method that trains a policy
    jobs = [job for experiment in experiments for job in experiment.jobs_of(leader)]
    episodes = sum(job.settings.episodes + options.audit for job in jobs)
    found = run_all(
        partial(audit_job, options), jobs, worker_count(options.workers, jobs), episodes
    )
    by_job = dict(zip(jobs, found, strict=True))
    return [
        Audit([by_job[job] for job in experiment.jobs_of(leader)], experiment.config)
        for experiment in experiments
    ]


def audit_job(options: Options, job: Job, advance: Advance) -> SeedAudit:
    return audit_seed(
        job.algorithm, job.settings, options.methods, options.audit, job.seed, advance
    )
