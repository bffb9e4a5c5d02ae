"""Name a run's file after what made it, and tell whether training would repeat a saved run."""

import hashlib
import inspect
import json
import platform
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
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
COMMANDS = ("__main__", "__mp_main__", "render_cartpole_baseline")  # both must get one digest


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "gymnasium", "numpy", "numba")}
    return {"python": platform.python_version(), **libraries}


def digest(*parts: Any) -> str:
    exact = [part.tobytes() if isinstance(part, np.ndarray) else part for part in parts]
    return hashlib.sha256(repr(exact).encode()).hexdigest()


def code_digest(algorithm: Algorithm, methods: Sequence[str], env_id: str, env: gym.Env) -> str:
    """Covers the script, the training modules, the environment and the libraries' versions."""
    defining = {base.__module__ for layer in layers(env) for base in type(layer).__mro__}
    defining |= {env_id.rpartition(":")[0], *(algorithm.method(n).__module__ for n in methods)}
    files = {Path(inspect.getfile(algorithm.train)), *TRAINING_CODE}
    for name, module in list(sys.modules.items()):
        if name in COMMANDS:
            continue
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        standard = name.partition(".")[0] in sys.stdlib_module_names
        # The user's other modules count too: the script or the environment imported them.
        if file.is_absolute() and (
            (name in defining and not standard) or is_users_code(name, file)
        ):
            files.add(file)
    # Contents only, so that a moved folder still resumes.
    return digest(
        sorted({digest(file.read_bytes()) for file in files if file.is_file()}), versions()
    )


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
