"""Spread work over processes, with one progress bar."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, MutableSequence, Sequence
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, ProcessPoolExecutor, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, TypeVar

import joblib
import torch
from tqdm import tqdm

from reinforce_lab.errors import RunFailed
from reinforce_lab.measure.frozen import Advance
from reinforce_lab.measure.memory import BUDGET
from reinforce_lab.store.files import uninterrupted
from reinforce_lab.store.jobs import Job

tqdm.monitor_interval = 0  # its thread would rule out forking

Item = TypeVar("Item")
Result = TypeVar("Result")


class Assignment(NamedTuple):
    """What a worker is given at its start. The two arrays are shared with its parent."""

    work: Callable
    items: Sequence
    progress: MutableSequence[int]  # of each item, in episodes
    owners: MutableSequence[int]  # the process that is working on each item, or 0


assignment: Assignment  # of this process, if it is a worker


def worker_count(asked: int | None, jobs: Sequence[Job] = ()) -> int:
    """Fewer than were asked for, where that many runs at once could exceed the memory budget."""
    largest = max((job.memory for job in jobs), default=1)
    fitting = int(BUDGET // largest)
    return max(1, min(asked or joblib.cpu_count(), fitting))


def start_method() -> str:
    """A fork starts at once, but has none of its parent's other threads, and may wait for them."""
    return "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"


def run_all(
    work: Callable[[Item, Advance], Result], items: Sequence[Item], workers: int, episodes: int = 0
) -> list[Result]:
    """`work(item, advance)` for each item. It calls `advance(n)` as it gets through episodes."""
    hidden = episodes == 0 or not sys.stderr.isatty()
    with tqdm(total=episodes, unit="episode", disable=hidden, leave=False) as bar:
        workers = min(workers, len(items))
        if workers <= 1:
            return [work(item, bar.update) for item in items]
        return run_in_processes(work, items, workers, bar)


def run_in_processes(work: Callable, items: Sequence, workers: int, bar: tqdm) -> list:
    context: Any = multiprocessing.get_context(start_method())
    progress = context.RawArray("q", len(items))
    owners = context.RawArray("q", len(items))
    shared = Assignment(work, items, progress, owners)
    earlier_children = set(multiprocessing.active_children())
    processes: set[BaseProcess] = set()
    pool = ProcessPoolExecutor(workers, context, start_worker, (shared,))
    try:
        with uninterrupted():
            futures = [pool.submit(work_on, index) for index in range(len(items))]
            processes = set(multiprocessing.active_children()) - earlier_children
        unfinished = set(futures)
        while unfinished:
            finished, unfinished = wait(unfinished, timeout=0.2, return_when=FIRST_EXCEPTION)
            for future in finished:
                future.result()  # raises the worker's error, if it had one
            bar.update(sum(progress) - bar.n)
        return [future.result() for future in futures]
    except BrokenExecutor:
        pool.shutdown()  # which terminates the workers that were still alive
        raise dead_worker(processes, shared) from None
    finally:
        for process in processes:
            process.kill()
        pool.shutdown(cancel_futures=True)


def dead_worker(processes: set[BaseProcess], shared: Assignment) -> RunFailed:
    died = {process.pid for process in processes if process.exitcode != -signal.SIGTERM}
    message = "a worker process died: it crashed, or ran out of memory"
    for item, owner in zip(shared.items, shared.owners, strict=True):
        if owner in died:
            message = f"{item}: {message}"
    return RunFailed(message)


def start_worker(given: Assignment) -> None:
    global assignment
    assignment = given
    torch.set_num_threads(1)  # a fork has none of its parent's threads, and would wait for them
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C, and kills its workers
    threading.Thread(target=exit_with_parent, daemon=True).start()


def exit_with_parent() -> None:
    """After kill -9, nobody else is left to stop this process."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def work_on(index: int) -> object:
    def advance(episodes: int) -> None:
        assignment.progress[index] += episodes

    assignment.owners[index] = os.getpid()
    result = assignment.work(assignment.items[index], advance)
    assignment.owners[index] = 0
    return result
