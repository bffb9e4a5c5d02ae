"""An output folder neither lies nor loses anything."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from reinforce_lab import load_results
from reinforce_lab.errors import BadInput
from reinforce_lab.measure import memory
from reinforce_lab.store.run_files import load_run
from reinforce_with_baseline import train

from helpers import ROOT, SCRIPT, SMALL, run_files, small_settings, snapshot, summary, toy


def test_a_second_command_waits_for_the_first():
    Path("output").mkdir()
    command = [sys.executable, SCRIPT, *f"{SMALL} --num-seeds 1 --methods vanilla".split()]
    with FileLock("output/.lock"):
        second = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        assert "Waiting" in second.stderr.readline()
        assert [path.name for path in Path("output").iterdir()] == [".lock"]
    second.communicate()
    assert (second.returncode, len(run_files())) == (0, 1)


def edit_cell(column, text, folder="output"):
    lines = [line.split(",") for line in Path(folder, "episodes.csv").read_text().splitlines()]
    lines[2][lines[0].index(column)] = text
    Path(folder, "episodes.csv").write_text("\n".join(map(",".join, lines)))


@pytest.mark.parametrize("stored", [None, "format_1/output", "format_2", "format_3"])
@pytest.mark.parametrize(("column", "text"), [("return", "499"), ("return", ""), ("steps", "9999")])
def test_the_csv_counts_only_without_run_files_and_is_then_checked(
    experiment, stored, column, text
):
    shutil.copytree(ROOT / "tests" / stored, "output") if stored else experiment()
    expected = load_results("output").summary
    shutil.copytree("output", "bare", ignore=shutil.ignore_patterns("runs"))
    assert (
        load_results("bare").summary["baseline"]["final_return"]
        == expected["baseline"]["final_return"]
    )
    for folder in "output", "bare":
        edit_cell(column, text, folder)
    results = load_results("output")
    assert results.summary == expected
    assert results.runs["baseline"][0].policy
    with pytest.raises(BadInput, match=r"episodes\.csv"):
        load_results("bare")


def test_a_missing_run_file_or_key_is_named(experiment):
    experiment()
    assert summary()["run_files"]["vanilla"] == [path.name for path in run_files("vanilla*")]
    (lost := run_files()[0]).unlink()
    with pytest.raises(BadInput, match=lost.name):
        load_results("output")
    Path("output/summary.json").write_text(json.dumps(summary() | {"config": {}}))
    with pytest.raises(BadInput, match=r"summary\.json"):
        load_results("output")


def test_an_earlier_sweeps_folders_are_marked_and_kept(experiment):
    experiment("--methods vanilla --sweep lr 0.1 0.2")
    before = snapshot("output/sweep_lr/0.1")
    assert "0.1/EARLIER_SWEEP.txt" in experiment("--methods vanilla --sweep lr 0.2 0.3").stdout
    assert before.items() <= snapshot("output/sweep_lr/0.1").items()
    experiment("--methods vanilla --sweep lr 0.1 0.2 --resume")
    assert [path.parent.name for path in Path("output").rglob("EARLIER*")] == ["0.3"]


@pytest.mark.parametrize(
    "text", ["{1,'a'}", "set()", "{(1,2):[3]}", "b''", "b'x'", "2j", "1e999", "({},)"]
)
def test_every_literal_comes_back_as_it_was(experiment, text):
    flags = f"--env toy_envs:Takes-v0 --methods vanilla --env-kwargs anything={text}"
    assert experiment(f"{flags} max_episode_steps=1e3").returncode == 0
    assert load_run(run_files()[0]).settings["env_kwargs"]["anything"] == eval(text)
    assert load_results("output").config["max_episode_steps"] == 1000


def test_a_runs_identity_covers_what_it_used_and_no_more(experiment, render):
    Path("prize.py").write_text("HALF = 0.5\n")
    Path("mine.py").write_text(
        "from prize import HALF\nfrom reinforce_with_baseline import Baseline as B\n"
    )
    experiment()
    assert "Reusing 4 of 6" in experiment("--methods vanilla baseline mine:B --resume").stderr
    assert render("--policy", ",".join(map(str, run_files("*seed0*")))).stderr == ""
    Path("prize.py").write_text("HALF = 0.25\n")
    assert "Reusing 4 of 6" in experiment("--methods vanilla baseline mine:B --resume").stderr


def test_memory_limits_the_steps_that_are_really_played(monkeypatch):
    monkeypatch.setattr(memory, "BUDGET", 3.1e7)  # the critic's clock takes 3e7
    assert len(train(toy("Bandit", max_episode_steps=10**6), "baseline", 0).curves["return"]) == 4
    for settings in toy("Endless"), small_settings(episodes=200, batch_episodes=200):
        settings.max_episode_steps = 10**6
        with pytest.raises(BadInput, match="memory limit"):
            train(settings, "baseline", 0)
