"""An output folder neither lies nor loses anything."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

from reinforce_lab import load_results
from reinforce_lab.errors import BadInput
from reinforce_lab.measure import memory
from reinforce_lab.store.run_files import load_run
from reinforce_with_baseline import train

from helpers import ROOT, SCRIPT, SMALL, run_files, small_settings, snapshot, summary, tables, toy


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


@pytest.mark.parametrize("stored", [None, "format_1/output", "format_2", "format_3", "format_4"])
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


def test_only_what_cannot_fit_is_refused_and_only_before_training(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e6)
    weights = 5 * 128 + 129 * 128 + 129 * 2
    fitting = (10**6 - 16 * weights) // (2 * 4 * weights)  # updates, in two windows of float32
    train(small_settings(hidden=128, window=10**5, episodes=fitting), "baseline", 0)
    with pytest.raises(BadInput, match=r"--window and --hidden: .* memory"):
        train(small_settings(hidden=128, window=10**5, episodes=fitting + 1), "baseline", 0)
    train(toy("Endless", max_episode_steps=5000, batch_episodes=4), "vanilla", 0)


@pytest.mark.parametrize(("text", "expected"), [("1000\n", 1000), ("max\n", None)])
def test_a_containers_limit_counts(monkeypatch, text, expected):
    Path("limit").write_text(text)
    monkeypatch.setattr(memory, "CONTAINER_LIMITS", ["missing", "limit"])
    assert memory.memory_limit() == (expected or psutil.virtual_memory().total)


def test_a_comparison_reads_its_folders_after_the_wait(experiment, monkeypatch):
    experiment("--output-dir one")
    experiment("--output-dir two")
    experiment("--output-dir later --episodes 6")
    writer = FileLock("two/.lock")

    def finish_writing(message):
        shutil.copytree("later", "two", dirs_exist_ok=True)
        writer.release()

    monkeypatch.setattr("reinforce_lab.store.locks.say", finish_writing)
    writer.acquire()
    assert "--episodes: one 4; two 6" in experiment("--compare one two").stdout


def test_an_audit_sweep_keeps_its_good_values(experiment):
    result = experiment("--env toy_envs:Dial-v0 --audit 16 --num-seeds 1 --sweep lr 1e-3 1e30")
    assert (result.returncode, "--lr 1e+30: training diverged" in result.stdout) == (0, True)
    assert [path.parent.name for path in Path("output").rglob("audit.json")] == ["0.001"]


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("results.md", ""),
        ("results.tex", "--sweep lr 0.1 --tune"),
        ("summary.json", ""),
        ("episodes.csv", ""),
        ("reinforce_baseline_scene.svg", ""),
        ("audit.json", "--audit 8"),
        ("sweep_lr.png", "--sweep lr 0.1"),
        ("results.md", f"--compare {ROOT}/tests/format_2 {ROOT}/tests/format_3"),
    ],
)
def test_a_users_file_of_a_reports_name_is_kept(experiment, name, flags):
    Path(name).write_text("mine")
    result = experiment(f"--output-dir . {flags}")
    assert result.returncode == 0
    assert result.stderr.endswith("Moved the earlier reports to earlier/1\n")
    assert snapshot("earlier/1") == {Path("earlier/1", name): b"mine"}


def test_a_rerun_moves_nothing_in_any_format_or_process():
    flags = f"{SMALL} --num-seeds 1 --figure-format png pdf svg"
    for _ in range(2):
        subprocess.run([sys.executable, SCRIPT, *flags.split()], check=True, capture_output=True)
    assert not Path("output/earlier").exists()


def test_a_gif_moves_only_if_it_differs(render):
    for _ in range(2):
        assert render(f"{SMALL} --methods vanilla").stderr == ""
    before = Path("output/cartpole_vanilla.gif").read_bytes()
    assert "output/earlier/1" in render(f"{SMALL} --methods vanilla --seed 1").stderr
    assert Path("output/earlier/1/cartpole_vanilla.gif").read_bytes() == before


@pytest.mark.parametrize("stored", [None, "format_1/output", "format_2", "format_3", "format_4"])
def test_earlier_reports_move_together_and_open_with_their_runs(experiment, stored):
    shutil.copytree(ROOT / "tests" / stored, "output") if stored else experiment()
    before = tables()
    expected = load_results("output").summary
    experiment("--lr 0.1")
    experiment("--lr 0.2")
    assert tables("output/earlier/1") == before
    earlier = load_results("output/earlier/1")
    assert earlier.summary == expected
    assert earlier.runs["baseline"][0].policy
    printed = experiment("--compare output/earlier/2 output").stdout
    assert "--lr: earlier/2 0.1; output 0.2" in printed


def test_a_value_that_now_diverges_keeps_no_report_of_an_earlier_sweep(experiment, script):
    flags = "--methods vanilla --sweep lr 0.1 0.2"
    experiment(flags)
    make = script.make_optimizer
    script.make_optimizer = lambda policy, settings: make(
        policy, replace(settings, lr=1e30 if settings.lr == 0.2 else 0.1)
    )
    assert "--lr 0.2: training diverged" in experiment(flags).stdout
    assert not Path("output/sweep_lr/0.2/summary.json").exists()
    assert load_results("output/earlier/1/sweep_lr/0.2").runs["vanilla"][0].policy
