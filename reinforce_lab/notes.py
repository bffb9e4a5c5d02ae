"""Speak to the user. Everything that is not a result goes to stderr."""

import codecs
import io
import math
import multiprocessing
import sys
from typing import Protocol

from tqdm import tqdm

SPELLED_OUT = {"γ": "gamma", "÷": "/", "∞": "inf", "≥": ">=", "−": "-", "×": "x"}

already_said: set[str] = set()


class Advance(Protocol):
    """Tells the progress bar of more work that is done."""

    def __call__(self, done: int, recent_return: float = math.nan, /) -> object: ...


def spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    sign = error.object[error.start]
    return SPELLED_OUT.get(sign, ascii(sign).strip("'")), error.start + 1


def print_in_any_encoding() -> None:
    """On Windows, output that is redirected has an encoding such as cp1252, which has no γ."""
    codecs.register_error("spell_out", spell_out)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="spell_out")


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
