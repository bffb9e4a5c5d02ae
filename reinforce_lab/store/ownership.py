"""Tell our own reports from a user's files of the same name, by what they hold.

This needs no list of what was written, so it also knows the reports of earlier releases, and those
that were copied or checked out.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from reinforce_lab.errors import BadInput

TABLE_TITLE = r"[^\n]*\d (fresh )?episodes?\b[^\n]*\d seeds?\r?\n"
TEXT_STARTS = {
    ".json": r'\{\s*"format": \d+,\s*"config": \{',
    ".csv": r"(method,seed,episode,return,steps,loss|value,method,mean,low,high)\b",
    ".md": TABLE_TITLE + r"\s*\| method \|",
    ".tex": "% " + TABLE_TITLE + r"(%[^\n]*\n)*\\begin\{tabular\}",
    ".txt": r"[^\n]* the latest sweep\.",
}
LAST_FRAME_MS = 1000  # every release has held a GIF's last frame for at least this long


def is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix in TEXT_STARTS:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return re.match(TEXT_STARTS[path.suffix], file.read(10_000)) is not None
    if path.suffix == ".gif":
        return is_our_gif(path)
    return is_our_figure(path)


def is_our_figure(path: Path) -> bool:
    if b"matplotlib.org" not in path.read_bytes():
        return False
    if path.name.startswith("sweep_"):  # anyone might choose that name, so look for its table
        table = path.stem.removesuffix("_curves") + ".csv"
        return is_ours(path.with_name(table))
    return True


def is_our_gif(path: Path) -> bool:
    try:
        with Image.open(path, formats=["GIF"]) as gif:
            first_duration = gif.info.get("duration")
            gif.seek(getattr(gif, "n_frames", 1) - 1)
            last_duration = gif.info.get("duration", 0)
    except (OSError, EOFError):
        return False
    return last_duration >= LAST_FRAME_MS and last_duration != first_duration


def refuse_to_replace_others(paths: Iterable[Path]) -> None:
    in_the_way = [str(path) for path in paths if path.exists() and not is_ours(path)]
    if in_the_way:
        raise BadInput(
            f"--output-dir: this command would replace {', '.join(in_the_way)}, which it did not "
            "write. Move that away, or choose another folder."
        )
