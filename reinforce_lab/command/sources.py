"""Make sure that one command runs one version of the code, in all of its processes."""

import builtins
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from reinforce_lab.errors import THIS_PACKAGE, is_users_code
from reinforce_lab.measure.algorithm import SCRIPT, is_baseline_class
from reinforce_lab.play.importing import import_users_module

COMMANDS = ("render_cartpole_baseline", "reinforce-with-baseline", "render-cartpole-baseline")
MAIN_MODULES = ("__main__", "__mp_main__")

first_seen: dict[Path, int] = {}  # when each file had last been changed, as the command found it


def script_is_main() -> bool:
    """Whether the script itself is running, under whatever name, and was not imported."""
    names = vars(sys.modules["__main__"])
    return getattr(names.get("algorithm"), "__globals__", {}).get("__name__") in MAIN_MODULES


def editable_modules() -> dict[str, Path]:
    found = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or "-packages" in file:
            continue
        if is_users_code(name, Path(file)) or Path(file).is_relative_to(THIS_PACKAGE):
            found[name] = Path(file)
    return found


def remove_script_and_methods() -> dict[str, ModuleType]:
    """Make Python forget the script, and the modules whose methods are built on that copy of it."""
    names = {SCRIPT, "reinforce_estimators"}
    for name in editable_modules().keys() - MAIN_MODULES:
        if any(is_baseline_class(each) for each in vars(sys.modules[name]).values()):
            names.add(name)
    return {name: sys.modules.pop(name) for name in names if name in sys.modules}


@contextmanager
def one_version() -> Iterator[None]:
    """While the script runs as a command, a method that imports it gets the copy that is running.

    Afterwards all is as before, because a notebook goes on, and may run the script again.
    """
    first_seen.clear()
    note_files()
    if not script_is_main():
        yield
        return
    earlier = remove_script_and_methods()
    sys.modules[SCRIPT] = sys.modules["__main__"]
    try:
        yield
    finally:
        remove_script_and_methods()
        sys.modules.update(earlier)


def note_files() -> None:
    """Call this when modules have been imported, so that a later edit to them shows."""
    for file in editable_modules().values():
        first_seen.setdefault(file, changed_at(file))


def changed_at(file: Path) -> int:
    return file.stat().st_mtime_ns if file.exists() else 0


class Sources:
    """The code of this process, for a worker that starts afresh and imports it all again."""

    def __init__(self) -> None:
        self.changed_at = dict(first_seen)
        self.script_is_main = script_is_main()
        self.modules = [name for name in editable_modules() if name not in MAIN_MODULES]
        self.is_command = self.script_is_main or Path(sys.argv[0]).stem in COMMANDS

    def why_workers_would_differ(self) -> str:
        is_interactive = hasattr(builtins, "get_ipython") or hasattr(sys, "ps1")
        if is_interactive or not self.is_command:
            return "new processes would not see what this program has defined or changed"
        for file, time in self.changed_at.items():
            if changed_at(file) != time:
                return f"{file.name} has changed since this command began"
        return ""

    def load(self) -> None:
        """In the worker. It imports everything now, so that no later edit can reach it."""
        if self.script_is_main:
            sys.modules[SCRIPT] = sys.modules["__main__"]
        for name in self.modules:
            import_users_module(name, name)
        if self.why_workers_would_differ():
            raise SystemExit(1)
