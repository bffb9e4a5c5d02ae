"""Speak to the user. Everything that is not a result goes to stderr."""

import multiprocessing
import sys

from tqdm import tqdm

already_said: set[str] = set()


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)  # above the progress bar, if there is one


def say_once(note: str) -> None:
    """Workers keep quiet: their parent says it for all of them."""
    if note and note not in already_said and multiprocessing.parent_process() is None:
        already_said.add(note)
        say(note)
