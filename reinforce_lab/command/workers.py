"""Spread work over processes, with one progress bar."""

import _thread
import math
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, Future, ProcessPoolExecutor, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

import joblib
import torch
from tqdm import tqdm

from reinforce_lab.command.jobs import Job
from reinforce_lab.command.sources import Sources
from reinforce_lab.errors import RunFailed
from reinforce_lab.measure.memory import memory_limit
from reinforce_lab.notes import Advance, say_once
from reinforce_lab.store.files import uninterrupted

tqdm.monitor_interval = 0  # its thread would rule out forking
BAR_FORMAT = "{l_bar}{bar}| {elapsed}, {remaining} to go{postfix}"
SECONDS_TO_SAVE = 10  # that the workers get after Ctrl-C

Item = TypeVar("Item")
Result = TypeVar("Result")


def worker_count(asked: int | None, jobs: Sequence[Job] = ()) -> int:
    """Fewer than were asked for, where that many runs at once would not fit into memory."""
    largest = max((job.memory for job in jobs), default=1)
    fitting = int(memory_limit() // largest)
    return max(1, min(asked or joblib.cpu_count(), fitting))


def start_method() -> str:
    """A fork starts at once, but has none of its parent's other threads, and may wait for them."""
    return "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"


class Bar(tqdm):
    def advance(self, done: int, recent_return: float = math.nan) -> None:
        if not self.disable and not math.isnan(recent_return):
            self.set_postfix_str(f"recent return {recent_return:.4g}", refresh=False)
        self.update(done)


def run_all(
    work: Callable[[Item, Advance], Result], items: Sequence[Item], workers: int, total: int = 0
) -> list[Result]:
    """`work(item, advance)` for each item. It calls `advance` with its share of the total."""
    hidden = total == 0 or not sys.stderr.isatty()
    workers = min(workers, len(items))
    with Bar(total=total, bar_format=BAR_FORMAT, disable=hidden, leave=False) as bar:
        if workers > 1:
            try:
                return run_in_processes(work, items, workers, bar)
            except WorkersWouldDiffer as reason:
                say_once(f"Using one worker, because {reason}.")
        return [work(item, bar.advance) for item in items]


class WorkersWouldDiffer(Exception):
    """They would run other code than this process does."""


class Assignment:
    """What every worker is given at its start. Its numbers are shared with the parent."""

    def __init__(self, work: Callable, items: Sequence, method: str) -> None:
        self.work = work
        self.items = items
        self.sources = Sources() if method == "spawn" else None  # a fork has its parent's code
        self.progress: Any = multiprocessing.RawArray("q", len(items))
        self.owners: Any = multiprocessing.RawArray("q", len(items))  # the process on each, or 0
        self.recent_return: Any = multiprocessing.RawValue("d", math.nan)
        self.stopping: Any = multiprocessing.RawValue("b", False)

    def check_sources(self) -> None:
        reason = self.sources.why_workers_would_differ() if self.sources else ""
        if reason:
            raise WorkersWouldDiffer(reason)


def run_in_processes(work: Callable, items: Sequence, workers: int, bar: Bar) -> list:
    method = start_method()
    shared = Assignment(work, items, method)
    shared.check_sources()
    earlier_children = set(multiprocessing.active_children())
    processes: set[BaseProcess] = set()
    futures: list[Future] = []
    pool = ProcessPoolExecutor(
        workers, multiprocessing.get_context(method), start_worker, (shared,)
    )
    try:
        with uninterrupted():
            futures = [pool.submit(work_on, index) for index in range(len(items))]
            processes = set(multiprocessing.active_children()) - earlier_children
        unfinished = set(futures)
        while unfinished:
            finished, unfinished = wait(unfinished, timeout=0.2, return_when=FIRST_EXCEPTION)
            for future in finished:
                future.result()  # raises the worker's error, if it had one
            bar.advance(sum(shared.progress) - bar.n, shared.recent_return.value)
        return [future.result() for future in futures]
    except KeyboardInterrupt:
        shared.stopping.value = True
        wait(futures, timeout=SECONDS_TO_SAVE)
        raise
    except BrokenExecutor:
        pool.shutdown()  # which terminates the workers that were still alive
        shared.check_sources()  # a worker leaves if it finds that a file was edited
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


# ---- In a worker ----

assignment: Assignment


def start_worker(given: Assignment) -> None:
    global assignment
    assignment = given
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # until there is work to interrupt
    torch.set_num_threads(1)  # a fork has none of its parent's threads, and would wait for them
    threading.Thread(target=watch_parent, daemon=True).start()
    if assignment.sources:
        assignment.sources.load()


def watch_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    while parent.is_alive():
        parent.join(timeout=0.1)
        if assignment.stopping.value:
            _thread.interrupt_main()
    os._exit(1)  # after kill -9, nobody else is left to stop this process


def interrupt_once(*_: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # so that nothing disturbs the saving
    raise KeyboardInterrupt


def work_on(index: int) -> object:
    def advance(done: int, recent_return: float = math.nan) -> None:
        assignment.progress[index] += done
        assignment.recent_return.value = recent_return

    if assignment.stopping.value:
        return None
    assignment.owners[index] = os.getpid()
    signal.signal(signal.SIGINT, interrupt_once)
    try:
        return assignment.work(assignment.items[index], advance)
    except KeyboardInterrupt:
        assignment.stopping.value = True
        raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        assignment.owners[index] = 0
