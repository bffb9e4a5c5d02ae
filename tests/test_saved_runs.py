import shutil
from pathlib import Path

from reinforce_lab.files import atomic
from reinforce_lab.run_files import load_run

import pytest
import torch

from conftest import ROOT, csv_rows, run_files, tables

# Written by the first release of format 1. Never regenerate it.
STORED = ROOT / "tests" / "format_1"


def test_resume_trains_only_new_seeds_and_redraws_without_training(experiment):
    experiment("--num-seeds 3 --output-dir whole")
    experiment()
    written = {path: path.stat().st_mtime_ns for path in run_files()}
    assert "Reusing 4 of 6 runs" in experiment("--num-seeds 3 --resume").stderr
    assert written == {path: path.stat().st_mtime_ns for path in written}
    Path("output/reinforce_baseline_probe.png").unlink()
    assert "training 0" in experiment("--num-seeds 3 --resume").stderr
    assert Path("output/reinforce_baseline_probe.png").exists()
    assert tables() == tables("whole")


def test_resume_does_not_reuse_other_settings(experiment):
    experiment()
    assert "Reusing 0 of 4" in experiment("--gamma 0.9 --resume").stderr
    assert len(run_files()) == 8


def test_resume_does_not_reuse_runs_after_the_environments_file_changes(experiment):
    module = Path("my_task.py")
    module.write_text("import gymnasium\ngymnasium.register('Mine-v0', 'toy_envs:Count')\n")
    experiment("--env my_task:Mine-v0")
    assert "Reusing 4 of 4" in experiment("--env my_task:Mine-v0 --resume").stderr
    module.write_text(module.read_text() + "BONUS = 1\n")
    assert "Reusing 0 of 4" in experiment("--env my_task:Mine-v0 --resume").stderr


def test_resume_retrains_damaged_runs_and_says_so(experiment):
    experiment()
    expected, (cut, flipped, swapped, intact) = tables(), run_files()
    cut.write_bytes(cut.read_bytes()[:1000])
    a_curve = load_run(flipped)[0].curves["loss"].tobytes()
    flipped.write_bytes(flipped.read_bytes().replace(a_curve, a_curve[::-1]))
    shutil.copy(intact, swapped)
    message = experiment("--resume").stderr
    assert [path.name in message for path in run_files()] == [True, True, True, False]
    assert tables() == expected


def test_ctrl_c_inside_the_kernel_is_an_interruption_and_no_failure(experiment, monkeypatch):
    def interrupted_kernel(*_):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr("reinforce_lab.compiled.cartpole_episode", interrupted_kernel)
    assert experiment().returncode == 130


def test_a_failed_write_leaves_the_old_file():
    path = Path("result")
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [each.read_text() for each in Path().iterdir()] == ["old"]


def test_a_stored_run_opens_whole_and_replays(render):
    run, _ = load_run(STORED / "run.pt")
    rows = csv_rows(STORED / "episodes.csv")
    for name in "return", "steps", "loss", "grad_variance", "advantage_mean", "advantage_std":
        assert run.curves[name].tolist() == [float(row[name]) for row in rows if row[name]]
    assert len(run.probes) == 5
    result = render("--policy", str(STORED / "run.pt"))
    assert result.returncode == 0
    assert "The code has changed" in result.stderr


def test_a_newer_format_is_refused_by_name(render):
    torch.save({"format": 2}, "future.pt")
    assert "newer release" in render("--policy future.pt").stderr
