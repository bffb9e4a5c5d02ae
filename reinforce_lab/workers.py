"""Train runs in parallel, and save each as it finishes."""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor

from reinforce_lab.errors import RunFailed, say_once
from reinforce_lab.recording import Run
from reinforce_lab.run_files import Job, save_run

import torch
from joblib import Parallel, delayed, parallel_config
from tqdm import tqdm


def train_all(train: Callable[..., Run], jobs: list[Job], workers: int) -> None:
    if not jobs:
        return
    workers = min(workers, len(jobs))
    episodes = sum(job.settings.episodes for job in jobs)
    total, unit = (episodes, "episode") if workers == 1 else (len(jobs), "run")
    # disable=None hides the bar unless stderr is a terminal.
    with tqdm(total=total, unit=unit, disable=None, leave=False) as bar:
        if workers == 1:
            for job in jobs:
                train_and_save(train, job, bar.update)
        else:
            train_in_pool(train, jobs, workers, bar.update)


def train_and_save(
    train: Callable[..., Run], job: Job, on_episode: Callable[[], object] = lambda: None
) -> str:
    run = train(job.settings, job.method, job.seed, on_episode)
    save_run(run, job.code, job.path)
    return run.note


def train_in_pool(
    train: Callable[..., Run], jobs: list[Job], workers: int, on_run: Callable[[], object]
) -> None:
    # Longest first, so that no core idles at the end. Vanilla runs have no critic and no probe.
    jobs = sorted(jobs, key=lambda job: (-job.settings.episodes, job.method == "vanilla"))
    with parallel_config(
        "loky", inner_max_num_threads=1, initializer=start_worker, initargs=(os.getpid(),)
    ):
        pool = Parallel(workers, return_as="generator_unordered", batch_size=1)
        # A terminal sends Ctrl-C to every process. Workers inherit this deafness to it, so they
        # print no traceback even while they load; joblib kills them when the parent hears it.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            notes = pool(delayed(train_and_save)(train, job) for job in jobs)
        finally:
            signal.signal(signal.SIGINT, handler)
        try:
            for note in notes:
                say_once(note)
                on_run()
        except BrokenExecutor as error:
            raise RunFailed("a worker process died: it crashed, or ran out of memory") from error


def start_worker(parent: int) -> None:
    def exit_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    # After kill -9, nobody is left to stop the workers. On Windows the parent id tells nothing.
    if os.name == "posix":
        threading.Thread(target=exit_with_parent, daemon=True).start()

    # joblib collects garbage between runs. Keep torch's many lasting objects out of that search.
    torch.optim.Adam([torch.zeros(1)])  # half of them load with the first optimiser
    gc.freeze()
