"""Name a run's file after what made it, and tell whether training would repeat a saved run."""

import hashlib
import inspect
import json
import platform
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from reinforce_lab.errors import is_users_code
from reinforce_lab.measure.run import Algorithm, Run
from reinforce_lab.measure.session import Session, isolated, trained
from reinforce_lab.play.environments import freeze_wrappers, layers
from reinforce_lab.play.rollouts import Rollouts
from reinforce_lab.play.spaces import Task
from reinforce_lab.settings import as_json
from reinforce_lab.store.run_files import Saved, UnreadableRun, load_run, name_start, save_run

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


@dataclass(frozen=True)
class Job:
    """One run to have, and where it is kept."""

    algorithm: Algorithm
    settings: Any
    method: str
    seed: int
    code: str
    folder: Path  # the output folder

    def __str__(self) -> str:
        return f"{self.method}, seed {self.seed}"

    @property
    def stem(self) -> str:
        identity = json.dumps([as_json(self.settings), self.method, self.seed], sort_keys=True)
        return name_start(self.method, self.seed) + digest(identity, self.code)[:8]

    def train(self, advance: Callable[[int], object]) -> tuple[Path, str]:
        """Its file and its note. The name ends in a digest of the results, so that no different
        run can ever replace it."""
        run = self.algorithm.train(
            self.settings, self.method, self.seed, lambda session: advance(len(session.batch))
        )
        witness = self.witness(run)
        weights = (each.float().numpy() for each in run.policy.values())
        results = digest(*run.curves.values(), *weights, run.probes, witness)
        path = self.folder / "runs" / f"{self.stem}{results[:8]}.pt"
        save_run(Saved(run, self.code, witness), path)
        return path, run.note

    def candidates(self) -> list[Path]:
        found = (self.folder / "runs").glob(f"{self.stem}*.pt")
        return sorted(found, key=lambda path: path.stat().st_mtime_ns, reverse=True)

    def find(self, advance: Callable[[int], object]) -> tuple[Path | None, list[str]]:
        """A saved run that today's code repeats, and what is wrong with those that it does not."""
        complaints = []
        for path in self.candidates():
            try:
                run, code, witness = load_run(path)
                saved = as_json(run.settings), run.method, run.seed, code
                if saved != (as_json(self.settings), self.method, self.seed, self.code):
                    raise UnreadableRun(f"{path} holds a different run")
                if self.starts_like(run) and self.witness(run) == witness:
                    advance(self.settings.episodes)
                    return path, []
                complaints.append(f"{path} does not repeat when it is played again")
            except UnreadableRun as error:
                complaints.append(str(error))
        return None, complaints

    def starts_like(self, run: Run) -> bool:
        """Train its first twentieth again, which sees changes that no digest of code can."""
        enough, same = min(max(12, self.settings.episodes // 20), self.settings.episodes), []

        def compare(session: Session) -> None:
            if session.done >= enough:
                for name, curve in session.curves.values.items():
                    same.append(curve == run.curves[name][: len(curve)].tolist())
                raise Enough

        try:
            settings = replace(self.settings, probe_episodes=0)
            self.algorithm.train(settings, self.method, self.seed, compare)
        except Enough:
            pass
        return bool(same) and all(same)

    def witness(self, run: Run) -> str:
        """Two episodes of the trained policy, which reach parts that the first episodes do not."""
        algorithm, settings = self.algorithm, self.settings
        try:
            with isolated(self.seed), algorithm.make_env(settings, self.seed) as env:
                freeze_wrappers(env, run.wrappers)
                policy = trained(algorithm.policy_type, run.policy, Task.of(env), settings)
                loop, path = algorithm.play_episode, settings.rollout
                batch = Rollouts(loop, env, policy, self.seed, "witness", path).play(2)
        except (Exception, SystemExit) as error:  # no reason to lose a finished run
            return type(error).__name__
        return digest(*(each.states.numpy() for each in batch), *(e.rewards for e in batch))
