"""Speak to the user. Everything that is not a result goes to stderr."""

import multiprocessing
import sys

from tqdm import tqdm

already_said: set[str] = set()


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)  # above the progress bar, if there is one


def say_once(note: str) -> None:
    """Workers keep quiet, because their parent says it for all of them."""
    is_worker = multiprocessing.parent_process() is not None
    if note and note not in already_said and not is_worker:
        already_said.add(note)
        say(note)
