"""--audit: measure the bias and the noise of each method, on every seed."""

from functools import partial

from reinforce_lab.command.jobs import Job
from reinforce_lab.command.options import Options
from reinforce_lab.command.planning import Experiment
from reinforce_lab.command.workers import run_all, worker_count
from reinforce_lab.errors import Diverged, RunFailed
from reinforce_lab.measure.audit import SeedAudit, audit_seed
from reinforce_lab.measure.batches import budget
from reinforce_lab.notes import Advance
from reinforce_lab.report.audit_table import Audit


def audit_experiments(experiments: list[Experiment], options: Options) -> list[Audit | None]:
    """None stands for a value of a sweep at which training diverged."""
    leader = options.methods[0]  # the one method that trains a policy
    jobs = [job for experiment in experiments for job in experiment.jobs_of(leader)]
    total = sum(budget(job.settings) + options.audit for job in jobs)
    workers = worker_count(options.workers, jobs)
    found = run_all(partial(audit_job, options), jobs, workers, total)
    by_job = {job: seed for job, seed in zip(jobs, found, strict=True) if seed is not None}

    audits: list[Audit | None] = []
    for experiment in experiments:
        its_jobs = experiment.jobs_of(leader)
        is_whole = all(job in by_job for job in its_jobs)
        audits.append(
            Audit([by_job[job] for job in its_jobs], experiment.config) if is_whole else None
        )
    if not any(audits):
        raise RunFailed("training diverged at every value of the sweep")
    return audits


def audit_job(options: Options, job: Job, advance: Advance) -> SeedAudit | None:
    try:
        return audit_seed(
            job.algorithm, job.settings, options.methods, options.audit, job.seed, advance
        )
    except Diverged:
        if not job.may_diverge:
            raise
        return None
