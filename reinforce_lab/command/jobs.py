"""One run that a command wants: train and save it, or find it among the saved ones."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from reinforce_lab.errors import Diverged, RunFailed, StopTraining
from reinforce_lab.measure.algorithm import Algorithm
from reinforce_lab.measure.batches import budget, spent_on
from reinforce_lab.measure.recorder import Recorder
from reinforce_lab.measure.run import Run
from reinforce_lab.notes import Advance, say
from reinforce_lab.plain_values import as_json
from reinforce_lab.store.files import safe_name
from reinforce_lab.store.identity import digest
from reinforce_lab.store.run_files import UnreadableRun, load_run, save_run

if TYPE_CHECKING:
    from reinforce_with_baseline import Settings

FEWEST_EPISODES_TO_REPEAT = 12


class Outcome(NamedTuple):
    path: Path | None  # of the run's file, if there is one
    note: str  # for the user


@dataclass(frozen=True, eq=False)
class Job:
    algorithm: Algorithm
    settings: Settings
    method: str
    seed: int
    code: str  # the digest of the code that trains it
    folder: Path  # the output folder
    memory: float  # the bytes that it needs at least
    may_diverge: bool = False  # and then it has no file

    def __str__(self) -> str:
        return f"{self.method}, seed {self.seed}"

    @property
    def stem(self) -> str:
        """The start of its file's name, which follows from what was asked for."""
        identity = json.dumps([as_json(self.settings), self.method, self.seed], sort_keys=True)
        return f"{safe_name(self.method)}_seed{self.seed}_{digest(identity, self.code)[:8]}"

    def path_of(self, run: Run) -> Path:
        """The name ends in a digest of the run's numbers, so no different run ever replaces it."""
        weights = [weight.double().numpy() for weight in run.policy.values()]
        numbers = digest(*run.curves.values(), *weights)
        return self.folder / "runs" / f"{self.stem}{numbers[:8]}.pt"

    def train(self, advance: Advance) -> Outcome:
        latest = None

        def on_update(recorder: Recorder) -> None:
            nonlocal latest
            latest = recorder
            advance(spent_on(recorder.batch, self.settings), recorder.recent_return)

        try:
            run = self.algorithm.train(self.settings, self.method, self.seed, on_update)
            path = self.path_of(run)
            save_run(replace(run, code=self.code), path)
        except Diverged as error:
            if not self.may_diverge:
                raise
            return Outcome(None, f"Training diverged in {self.folder}: {error}")
        except KeyboardInterrupt:
            if latest is not None:
                self.save_unfinished(latest.run_so_far())
            raise
        return Outcome(path, run.note)

    def save_unfinished(self, run: Run) -> None:
        """Under a name that neither --resume nor a pattern such as `baseline_*` matches."""
        numbers = digest(*run.curves.values())
        path = self.folder / "runs" / f"unfinished_{self.stem}{numbers[:8]}.pt"
        try:
            save_run(replace(run, code=self.code), path)
        except RunFailed as error:
            say(f"The unfinished run of {self} could not be saved: {error}")
        else:
            say(f"Saved {self} as far as episode {len(run.curves['return']):,}: {path}")

    def candidates(self) -> list[Path]:
        """The saved runs with this job's settings and code, the newest first."""
        found = (self.folder / "runs").glob(f"{self.stem}*.pt")
        return sorted(found, key=lambda path: path.stat().st_mtime_ns, reverse=True)

    def find(self, advance: Advance) -> Outcome:
        """A saved run that today's code repeats, or else what is wrong with the saved ones."""
        complaints = []
        for path in self.candidates():
            try:
                run = load_run(path)
            except UnreadableRun as error:
                complaints.append(str(error))
                continue
            if run.finished and self.path_of(run) == path and self.starts_like(run):
                advance(budget(self.settings))
                return Outcome(path, "")
            complaints.append(f"{path} does not repeat when it is played again")
        return Outcome(None, "\n".join(f"{each}: training that run again." for each in complaints))

    def starts_like(self, run: Run) -> bool:
        """Train its first twentieth again, which sees changes that no digest of the code can."""
        enough = max(FEWEST_EPISODES_TO_REPEAT, len(run.curves["return"]) // 20)
        losses = []

        def on_update(recorder: Recorder) -> None:
            losses.append(recorder.curves["loss"][-1])
            if len(recorder.curves["return"]) >= enough:
                raise StopTraining

        with suppress(StopTraining):
            settings = replace(self.settings, probe_episodes=0)
            self.algorithm.train(settings, self.method, self.seed, on_update)
        return losses == run.curves["loss"][: len(losses)].tolist()
