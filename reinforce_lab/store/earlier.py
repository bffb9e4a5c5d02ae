"""Put new reports in their places, and keep what lay there in `earlier/<n>/`."""

import filecmp
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from reinforce_lab.notes import say
from reinforce_lab.store.files import as_typed, staged, uninterrupted

EARLIER = "earlier"


@contextmanager
def replacing(folder: Path, paths: Iterable[Path]) -> Iterator[dict[Path, Path]]:
    """Yield a temporary path for each report, in or below the folder.

    If the block succeeds, all take their places at once. Where nothing was written to the
    temporary path, the place is left empty.
    """
    with staged(folder, paths) as temporaries:
        yield temporaries
        in_the_way = [path for path in temporaries if path.exists()]
        is_rerun = all(is_same(path, temporaries[path]) for path in in_the_way)
        with uninterrupted():
            if not is_rerun:
                move_to_earlier(folder, in_the_way)
            for path, temporary in temporaries.items():
                if temporary.exists():
                    temporary.replace(path)


def is_same(old: Path, new: Path) -> bool:
    return new.exists() and filecmp.cmp(old, new, shallow=False)


def move_to_earlier(folder: Path, paths: list[Path]) -> None:
    numbers = [int(each.name) for each in folder.glob(f"{EARLIER}/*") if each.name.isdecimal()]
    destination = folder / EARLIER / str(max(numbers, default=0) + 1)
    new_paths = {path: destination / path.relative_to(folder) for path in paths}
    for new_path in new_paths.values():  # first, as only this can fail on a full disk
        new_path.parent.mkdir(parents=True, exist_ok=True)
    for path, new_path in new_paths.items():
        path.rename(new_path)
    say(f"Moved the earlier reports to {as_typed(destination)}")


def runs_folder(folder: Path) -> Path:
    """Where the run files of a folder's reports lie. They stay behind when the reports move."""
    if not (folder / "runs").exists():
        whole = folder.resolve()
        for numbered in (whole, *whole.parents):
            if numbered.parent.name == EARLIER:
                return numbered.parent.parent / whole.relative_to(numbered) / "runs"
    return folder / "runs"
