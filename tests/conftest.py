import subprocess
import sys

import pytest
import torch

import reinforce_with_baseline
import render_cartpole_baseline
from reinforce_lab import figures, notes

from helpers import SMALL


@pytest.fixture(autouse=True)
def fresh_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    notes.already_said.clear()
    torch.set_num_threads(1)
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if module else "").startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def script():
    """The script, to edit by replacing its parts. They are put back afterwards."""
    namespace, methods = dict(vars(reinforce_with_baseline)), dict(reinforce_with_baseline.METHODS)
    yield reinforce_with_baseline
    vars(reinforce_with_baseline).clear()
    vars(reinforce_with_baseline).update(namespace, METHODS=methods)


def command(main, defaults, capsys):
    """A command's `main`, called in this process to save its start-up. Later flags win."""

    def run(flags="", *verbatim):
        words = [*defaults.split(), *flags.split(), *verbatim]
        try:
            main(words)
            status = 0
        except SystemExit as stop:
            status = stop.code
        return subprocess.CompletedProcess(words, status, *capsys.readouterr())

    return run


@pytest.fixture
def drawing_experiment(capsys):
    defaults = f"{SMALL} --num-seeds 2 --workers 1"
    return command(reinforce_with_baseline.main, defaults, capsys)


@pytest.fixture
def experiment(drawing_experiment, monkeypatch):
    """Builds the figures, but does not rasterise them, which would be most of a small run."""
    monkeypatch.setattr(figures.parts.Page, "savefig", lambda _, path, **__: path.touch())
    return drawing_experiment


@pytest.fixture
def render(capsys):
    return command(render_cartpole_baseline.main, "--workers 1 --replays 2", capsys)
