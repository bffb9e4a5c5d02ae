import csv
import json
import subprocess
import sys
import types
from pathlib import Path

import reinforce_with_baseline
import render_cartpole_baseline
from reinforce_lab import errors, reports
from reinforce_lab.environments import Task
from reinforce_lab.rollouts import Rollouts

import pytest
import torch

ROOT = Path(__file__).parent.parent
SCRIPT = ROOT / "reinforce_with_baseline.py"
SMALL = "--episodes 4 --hidden 8 --value-hidden 8 --probe-episodes 2"


@pytest.fixture(autouse=True)
def fresh_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    errors.already_said.clear()
    torch.set_num_threads(1)


def command(main, defaults, monkeypatch, capsys):
    """A command's `main`, called in this process to save its start-up. Later flags win."""

    def run(flags="", *verbatim):
        monkeypatch.setattr(sys, "argv", ["command", *defaults.split(), *flags.split(), *verbatim])
        try:
            main()
            status = 0
        except SystemExit as stop:
            status = stop.code
        return subprocess.CompletedProcess(sys.argv, status, *capsys.readouterr())

    return run


@pytest.fixture
def drawing_experiment(monkeypatch, capsys):
    defaults = f"{SMALL} --num-seeds 2 --workers 1"
    return command(reinforce_with_baseline.main, defaults, monkeypatch, capsys)


@pytest.fixture
def experiment(drawing_experiment, monkeypatch):
    """Builds the figures, but leaves their files empty: rasterising is most of a small run."""
    monkeypatch.setattr(reports, "write_figure", lambda path, figure: path.touch())
    return drawing_experiment


@pytest.fixture
def render(monkeypatch, capsys):
    return command(render_cartpole_baseline.main, "", monkeypatch, capsys)


def small_settings(**changes):
    small = {"episodes": 4, "hidden": 8, "value_hidden": 8, "probe_episodes": 2}
    return reinforce_with_baseline.Settings(**small | changes)


def rollouts_for(settings, seed=0, stream="training", script=reinforce_with_baseline):
    """With the untrained policy that `train` starts from."""
    env = script.make_env(settings, seed)
    torch.manual_seed(seed)
    return Rollouts(env, script.Policy(Task.of(env), settings), seed, stream, settings.rollout)


def edited_script(old, new):
    source = SCRIPT.read_text(encoding="utf-8")
    assert old in source
    module = types.ModuleType("reinforce_with_baseline")
    exec(source.replace(old, new), vars(module))
    return module


def summary(folder="output"):
    return json.loads(Path(folder, "summary.json").read_text(), parse_constant=pytest.fail)


def csv_rows(path="output/episodes.csv"):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def tables(folder="output"):
    return [Path(folder, name).read_bytes() for name in ("episodes.csv", "summary.json")]


def snapshot(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def run_files(pattern="*"):
    return sorted(Path("output/runs").glob(f"{pattern}.pt"))
