"""Name a run's file after what made it, and tell whether training would repeat a saved run."""

import ast
import hashlib
import json
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from reinforce_lab.errors import Diverged, is_users_code
from reinforce_lab.measure.recorder import Recorder
from reinforce_lab.measure.run import Algorithm, Run
from reinforce_lab.measure.trained import reopened
from reinforce_lab.play.actor import Actor
from reinforce_lab.play.environments import layers
from reinforce_lab.settings import as_json
from reinforce_lab.store.files import safe_name
from reinforce_lab.store.run_files import UnreadableRun, load_run, save_run

LAB = Path(__file__).parent.parent
TRAINING_CODE = (*LAB.glob("play/*.py"), *LAB.glob("measure/*.py"))


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "gymnasium", "numpy", "numba")}
    return {"python": platform.python_version(), **libraries}


def digest(*parts: Any) -> str:
    exact = [part.tobytes() if isinstance(part, np.ndarray) else part for part in parts]
    return hashlib.sha256(repr(exact).encode()).hexdigest()


def code_digest(algorithm: Algorithm, method: str, env_id: str, env: gym.Env) -> str:
    """Covers what this run uses: the script, the training modules, the method, the environment,
    the user's modules that those import, and the libraries' versions."""
    classes = algorithm.method(method), *map(type, layers(env))
    names = {base.__module__ for each in classes for base in each.__mro__}
    names |= {algorithm.train.__module__, *(x.rpartition(":")[0] for x in (env_id, method))}
    files, pending = set(TRAINING_CODE), [(name, True) for name in names - sys.stdlib_module_names]
    while pending:
        name, defines_a_part = pending.pop()
        lazy = name.isidentifier() and name not in sys.modules and find_spec(name)
        file = Path((lazy.origin if lazy else getattr(sys.modules.get(name), "__file__", "")) or "")
        own = is_users_code(name, file)
        if file.is_file() and file not in files and (own or defines_a_part):
            files.add(file)
            pending += [(each, False) for each in imports_of(file, name)] if own else []
    # Contents only, so that a moved folder still resumes.
    return digest(sorted({digest(file.read_bytes()) for file in files}), versions())


def imports_of(file: Path, name: str) -> Iterator[str]:
    """Each module that it may import, and the packages around it."""
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    yield name.rpartition(".")[0]
    for node in ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" else "")):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{each.name}" for each in node.names))


class Enough(BaseException):
    """Ends a run early. It is no Exception, as it is no failure."""


@dataclass(frozen=True, eq=False)
class Job:
    """One run to have, and where it is kept."""

    algorithm: Algorithm
    settings: Any
    method: str
    seed: int
    code: str
    folder: Path  # the output folder
    memory: float  # the most bytes that it can need
    may_diverge: bool = False  # and then it has no file

    def __str__(self) -> str:
        return f"{self.method}, seed {self.seed}"

    @property
    def stem(self) -> str:
        identity = json.dumps([as_json(self.settings), self.method, self.seed], sort_keys=True)
        return f"{safe_name(self.method)}_seed{self.seed}_{digest(identity, self.code)[:8]}"

    def path_of(self, run: Run) -> Path:
        """The name ends in a digest of the run's numbers, so no different run ever replaces it.

        Two more episodes of its policy go into that digest, so that a changed task changes it.
        """
        try:
            with reopened(self.algorithm, run, "resume") as (env, policy, _):
                actor = Actor(policy, env)
                played = [self.algorithm.play_episode(env, actor) for _ in range(2)]
        except (Exception, SystemExit):  # no reason to lose a finished run
            played = []
        tensors = *run.policy.values(), *(episode.states for episode in played)
        numbers = *run.curves.values(), *(each.double().numpy() for each in tensors)
        results = digest(*numbers, run.probes, [episode.rewards for episode in played])
        return self.folder / "runs" / f"{self.stem}{results[:8]}.pt"

    def train(self, advance: Callable[[int], object]) -> tuple[Path | None, str]:
        """Its file and its note."""
        try:
            run = self.algorithm.train(
                self.settings, self.method, self.seed, lambda x: advance(len(x.batch))
            )
        except Diverged as error:
            if not self.may_diverge:
                raise
            return None, f"Training diverged in {self.folder}: {error}"
        save_run(replace(run, code=self.code), path := self.path_of(run))
        return path, run.note

    def candidates(self) -> list[Path]:
        found = (self.folder / "runs").glob(f"{self.stem}*.pt")
        return sorted(found, key=lambda path: path.stat().st_mtime_ns, reverse=True)

    def find(self, advance: Callable[[int], object]) -> tuple[Path | None, str]:
        """A saved run that today's code repeats, and what is wrong with those that it does not."""
        complaints = []
        for path in self.candidates():
            try:
                if self.path_of(run := load_run(path)) == path and self.starts_like(run):
                    advance(self.settings.episodes)
                    return path, ""
                complaints.append(f"{path} does not repeat when it is played again")
            except UnreadableRun as error:
                complaints.append(str(error))
        return None, "\n".join(f"{each}: training that run again." for each in complaints)

    def starts_like(self, run: Run) -> bool:
        """Train its first twentieth again, which sees changes that no digest of code can."""
        enough, losses = max(12, len(run.curves["return"]) // 20), []

        def listen(recorder: Recorder) -> None:
            losses.append(recorder.curves["loss"][-1])
            if len(recorder.curves["return"]) >= enough:
                raise Enough

        with suppress(Enough):
            self.algorithm.train(
                replace(self.settings, probe_episodes=0), self.method, self.seed, listen
            )
        return losses == run.curves["loss"][: len(losses)].tolist()
