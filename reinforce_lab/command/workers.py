"""Spread work over processes, with one progress bar."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, ProcessPoolExecutor, wait
from typing import Any

import torch
from tqdm import tqdm

from reinforce_lab.errors import RunFailed
from reinforce_lab.store.files import uninterrupted

tqdm.monitor_interval = 0  # its thread would rule out forking
assignment: tuple = ()


def start_method() -> str:
    """A fork starts at once, but has none of its parent's other threads, and may wait for them."""
    return "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"


def run_all(
    work: Callable[[Any, Callable[[int], object]], Any],
    items: Sequence[Any],
    workers: int,
    episodes: int = 0,
    meanwhile: Callable[[], object] = lambda: None,
) -> list[Any]:
    """`work(item, advance)` for each item. It calls `advance(n)` as it gets through episodes."""
    # disable=None hides the bar unless stderr is a terminal.
    with tqdm(total=episodes, unit="episode", disable=not episodes or None, leave=False) as bar:
        if min(workers, len(items)) <= 1:
            return [work(item, bar.update) for item in items]

        context: Any = multiprocessing.get_context(start_method())
        advanced, owners = (context.RawArray("q", len(items)) for _ in range(2))
        others, processes = set(multiprocessing.active_children()), set()
        arguments = work, items, advanced, owners
        pool = ProcessPoolExecutor(min(workers, len(items)), context, start_worker, arguments)
        try:
            with uninterrupted():
                futures = [pool.submit(work_on, index) for index in range(len(items))]
                processes = set(multiprocessing.active_children()) - others
            meanwhile()
            unfinished = set(futures)
            while unfinished:
                finished, unfinished = wait(unfinished, 0.2, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                bar.update(sum(advanced) - bar.n)
            return [future.result() for future in futures]
        except BrokenExecutor:
            pool.shutdown()  # which terminates the workers that were still alive
            died = {each.pid for each in processes if each.exitcode != -signal.SIGTERM}
            place = "".join(f"{x}: " for x, pid in zip(items, owners, strict=True) if pid in died)
            raise RunFailed(
                f"{place}a worker process died: it crashed, or ran out of memory"
            ) from None
        finally:
            for process in processes:
                process.kill()
            pool.shutdown(cancel_futures=True)


def start_worker(*arguments: Any) -> None:
    global assignment
    assignment = arguments
    torch.set_num_threads(1)  # a fork has none of its parent's threads, and would wait for them
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C, and kills its workers

    def exit_with_parent() -> None:  # after kill -9, nobody else is left to stop this process
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def work_on(index: int) -> Any:
    work, items, advanced, owners = assignment

    def advance(episodes: int) -> None:
        advanced[index] += episodes

    owners[index] = os.getpid()
    result = work(items[index], advance)
    owners[index] = 0
    return result
