"""An output folder neither lies nor loses anything."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from PIL import Image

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


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("results.md", ""),
        ("results.tex", "--sweep lr 0.1 --tune"),
        ("summary.json", ""),
        ("episodes.csv", ""),
        ("reinforce_baseline_scene.pdf", ""),
        ("audit.json", "--audit 8"),
        ("sweep_lr.png", "--sweep lr 0.1"),
        ("results.md", f"--compare {ROOT}/tests/format_2 {ROOT}/tests/format_3"),
    ],
)
def test_a_users_file_of_a_reports_name_is_refused_before_any_training(experiment, name, flags):
    Path(name).write_text('{"mine": "made with matplotlib.org"}' if "scene" not in name else "mine")
    before = snapshot()
    result = experiment(f"--output-dir . {flags}")
    assert (result.returncode, name in result.stderr, snapshot()) == (2, True, before)


def test_a_users_gif_is_not_replaced_but_our_own_is(render):
    for _ in range(2):
        assert render(f"{SMALL} --methods vanilla").returncode == 0
    first, second = (Image.new("L", (4, 4), shade) for shade in (0, 255))
    first.save("output/cartpole_vanilla.gif", save_all=True, append_images=[second], duration=1000)
    before = snapshot()
    assert "cartpole_vanilla.gif" in render(f"{SMALL} --methods vanilla").stderr
    assert snapshot() == before


@pytest.mark.parametrize("stored", ["format_1/output", "format_2", "format_3"])
def test_the_folder_of_an_earlier_release_is_ours(experiment, stored):
    shutil.copytree(ROOT / "tests" / stored, "output")
    assert experiment().returncode == 0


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


def test_tuned_reports_are_marked_beside_a_later_sweep(experiment):
    note = Path("output/EARLIER_SWEEP.txt")
    for flags, is_marked in ("0.1 --tune", False), ("0.2", True), ("0.3 --tune", False):
        experiment(f"--methods vanilla --num-seeds 1 --sweep lr {flags}")
        assert note.exists() == is_marked


def test_an_audit_sweep_keeps_its_good_values(experiment):
    result = experiment("--env toy_envs:Dial-v0 --audit 16 --num-seeds 1 --sweep lr 1e-3 1e30")
    assert (result.returncode, "--lr 1e+30: training diverged" in result.stdout) == (0, True)
    assert [path.parent.name for path in Path("output").rglob("audit.json")] == ["0.001"]
