import enum
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from PIL import Image
from pytest import approx
from scipy import stats

from reinforce_lab import load_results
from reinforce_lab.report import writing
from reinforce_lab.store.files import TEMPORARY_PREFIX

from helpers import ROOT, csv_rows, run_files, snapshot, summary, tables

FIGURES = {draw.__name__: name for name, draw in writing.FIGURES.items()}
del FIGURES["recorded"]


def test_the_summary_follows_from_the_csv(experiment):
    result = experiment("--episodes 60 --num-seeds 3 --methods vanilla constant --window 10")
    rows, methods, finals = csv_rows(), summary()["methods"], {}
    assert ",".join(rows[0]) == (
        "method,seed,episode,return,steps,loss,grad_variance,advantage_mean,advantage_std,"
        "grad_variance_without,value_loss"
    )
    for method, reported in methods.items():
        returns, variances = (
            np.reshape(
                [float(row[key] or "nan") for row in rows if row["method"] == method], (3, 60)
            )
            for key in ("return", "grad_variance")
        )
        finals[method] = returns[:, 10:].mean(axis=1)
        assert reported["final_return"]["per_seed"] == approx(finals[method])
        assert reported["grad_variance"]["per_seed"] == approx(variances[:, 1:].mean(axis=1))
        assert reported["steps"] == returns.sum()
    paired = stats.ttest_rel(finals["constant"], finals["vanilla"]).confidence_interval()
    difference = methods["constant"]["difference_from_vanilla"]
    assert (difference["low"], difference["high"]) == approx(paired)
    assert methods["vanilla"]["probe"] == []
    assert f" {methods['constant']['variance_ratio']['mean']:.3g} [" in result.stdout
    assert "constant - vanilla" in result.stdout
    assert result.stderr == ""  # no progress bar in a redirected log


def test_an_updates_figures_go_on_its_batchs_last_row(experiment):
    experiment("--episodes 7 --batch-episodes 3 --num-seeds 1 --methods state-only")
    rows = csv_rows()
    assert [row["episode"] for row in rows if row["loss"]] == ["3", "6", "7"]
    assert [row["episode"] for row in rows if row["grad_variance"]] == ["6", "7"]


def test_one_seed_and_one_episode_still_give_every_report(drawing_experiment):
    result = drawing_experiment("--episodes 1 --num-seeds 1")
    assert "one seed decides nothing" in result.stdout
    baseline = summary()["methods"]["baseline"]
    assert baseline["final_return"]["low"] is baseline["grad_variance"]["mean"] is None
    for name in FIGURES.values():
        assert f"{name}.png" in result.stdout
        assert np.array(Image.open(f"output/{name}.png")).std() > 0


def test_a_seed_alone_equals_that_seed_among_others(experiment):
    experiment("--num-seeds 4")
    among_others = [row for row in csv_rows() if (row["method"], row["seed"]) == ("baseline", "3")]
    experiment("--seed 3 --num-seeds 1 --methods baseline")
    assert csv_rows() == among_others


def test_without_the_probe_the_csv_is_the_same_and_only_its_figures_go(experiment):
    experiment()
    with_probe, saved = [row | {"grad_variance_without": ""} for row in csv_rows()], run_files()
    Path("output/notes.png").touch()
    experiment("--probe-episodes 0")
    assert csv_rows() == with_probe
    left = {"notes", FIGURES["returns"], FIGURES["variance"], FIGURES["scene"]}
    assert {path.stem for path in Path("output").glob("*.png")} == left
    assert set(saved) < set(run_files())


def test_input_as_people_type_it(experiment):
    experiment("--methods vanilla state-only --value-lr 0.001 --output-dir clean")
    experiment("--methods Vanilla,state_only --env CartPole --num_seeds=2", "--output-dir", "a é")
    experiment("--methods vanilla --output-dir ~results --methods=state-only")
    assert tables("a é") == tables("~results") == tables("clean")


@pytest.mark.parametrize("name", ["value-hidden", "value_hidden"])
def test_a_sweep_gives_each_value_the_results_it_has_alone(experiment, name):
    experiment(f"--sweep {name} 4 2")
    experiment("--value-hidden 2 --output-dir alone")
    assert tables("output/sweep_value_hidden/2") == tables("alone")
    rows = csv_rows("output/sweep_value_hidden.csv")
    assert [row["value"] for row in rows] == ["4", "4", "2", "2"]
    final = summary("alone")["methods"]["baseline"]["final_return"]
    cells = {key: str(final[key]) for key in ("mean", "low", "high")}
    assert rows[-1] == {"value": "2", "method": "baseline", **cells}
    assert Path("output/sweep_value_hidden.png").exists()


@pytest.mark.parametrize(("flags", "expected"), [("", 0.02), ("--value-lr 1e-3", 0.001)])
def test_the_value_rate_follows_a_swept_rate_unless_given(experiment, flags, expected):
    experiment(f"{flags} --sweep lr 2e-2")
    assert summary("output/sweep_lr/0.02")["config"]["value_lr"] == expected


def test_a_new_setting_may_be_of_any_plain_type(experiment, render, script):
    class Shape(enum.Enum):
        ROUND, FLAT = 1, 2

    @dataclass
    class Settings(script.Settings):
        data: Path | None = None
        shape: Shape = Shape.ROUND
        widths: tuple[int, ...] = (3, 4)
        clip: bool = True
        loss_reduction: Literal["sum", "mean", "root"] = "sum"

    seen, make = [], script.make_env
    script.Settings = Settings
    script.make_env = lambda settings, *rest: seen.append(settings) or make(settings, *rest)
    flags = "--data a/b --shape FLAT --widths 5 6 --no-clip --loss-reduction root"
    assert experiment(flags).returncode == 0
    trained = seen[-1]
    assert "Reusing 4 of 4" in experiment(f"{flags} --resume").stderr
    assert summary()["config"].items() >= {"data": "a/b", "shape": "FLAT", "clip": False}.items()
    assert render("--policy", str(run_files()[0])).returncode == 0
    assert seen[-1] == trained
    assert load_results("output").runs["baseline"][0].policy
    for name, typed, values in (
        ("shape", "flat round", "FLAT ROUND"),
        ("clip", "on false", "True False"),
    ):
        experiment(f"--methods vanilla --num-seeds 1 --sweep {name} {typed}")
        assert [row["value"] for row in csv_rows(f"output/sweep_{name}.csv")] == values.split()
        assert Path(f"output/sweep_{name}_curves.png").exists()


def test_a_number_with_a_thousands_comma_is_one_number(experiment):
    experiment("--methods vanilla --num-seeds 1 --sweep window 8 1,024")
    assert [row["value"] for row in csv_rows("output/sweep_window.csv")] == ["8", "1024"]


def test_help_lists_added_methods(experiment, script):
    script.METHODS["mine"] = script.Baseline
    result = experiment("--help")
    assert result.returncode == 0
    assert {"mine", "grpo"} <= set(result.stdout.split())


def test_figures_come_in_the_formats_asked_for_and_older_ones_go(drawing_experiment):
    shutil.copytree(ROOT / "docs/figures/default", "output")  # as the checkout's own output/ has
    drawing_experiment("--methods vanilla --figure-format PDF,svg")
    starts = {path.suffix: path.read_bytes()[:4] for path in Path("output").glob("*reward*")}
    assert starts == {".pdf": b"%PDF", ".svg": b"<?xm"}
    assert Path("output/results.md").read_text().count("\n|") == 3
    assert r"\begin{tabular}" in Path("output/results.tex").read_text()


def reports():
    return {
        path: content for path, content in snapshot("output").items() if "runs" not in path.parts
    }


@pytest.mark.parametrize(("stop", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "Full"), 1)])
def test_a_stop_while_reports_are_written_leaves_the_earlier_ones(
    experiment, monkeypatch, stop, status
):
    def write_json(*_):
        raise stop

    experiment()
    before = reports()
    monkeypatch.setattr(writing, "write_json", write_json)
    result = experiment("--seed 7")
    assert (result.returncode, reports()) == (status, before)
    assert "Traceback" not in result.stderr


def test_ctrl_c_while_reports_move_into_place_waits_for_the_last(experiment, monkeypatch):
    experiment("--seed 7 --output-dir whole")
    experiment()
    replace = Path.replace

    def interrupted(path, target):
        if target.suffix == ".png":
            signal.raise_signal(signal.SIGINT)
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    assert experiment("--seed 7").returncode == 130
    assert tables() == tables("whole")


def test_what_a_killed_command_left_is_removed(experiment):
    Path("output/runs").mkdir(parents=True)
    users = {".tmp.notes", ".draft.2.tmp", ".tmp.summary.json"}
    for name in f"runs/{TEMPORARY_PREFIX}a.pt", f"{TEMPORARY_PREFIX}summary.json", *users:
        Path("output", name).touch()
    experiment()
    assert {path.name for path in Path("output").rglob("*tmp*")} == users


def test_compare_reports_on_folders_and_leaves_them_alone(experiment):
    experiment()
    experiment("--episodes 6 --num-seeds 3 --methods baseline --output-dir after")
    before, result = snapshot(), experiment("--compare output,after")
    # The longer runs begin as the shorter ones do, so at the shared budget they are level.
    assert "after: baseline - output: baseline, paired by seed at 4 episodes: +0 " in result.stdout
    assert "At equal episodes it is ahead on 0/2" in result.stdout
    assert "--episodes: output 4; after 6" in result.stdout
    assert "--lr" not in result.stdout
    assert before.items() <= snapshot().items()
    assert "| output: vanilla |" in Path("output/comparison/results.md").read_text()


def test_compare_pairs_each_method_with_its_own_folders_vanilla(experiment):
    experiment("--output-dir one")
    experiment("--output-dir two --max-episode-steps 15")
    printed = experiment("--compare one two").stdout
    assert "one: baseline - one: vanilla" in printed
    assert "two: baseline - two: vanilla" in printed
    assert "two: baseline - one: vanilla" not in printed


def test_the_audit_takes_a_method_from_the_users_module(drawing_experiment):
    Path("mine.py").write_text(
        "from reinforce_with_baseline import Baseline\n"
        "class Half(Baseline):\n"
        "    def advantages(self, batch, returns, values):\n"
        "        return [each / 2 for each in returns]\n"
    )
    result = drawing_experiment("--env toy_envs:Count-v0 --methods vanilla mine:Half --audit 200")
    report = summary(name="audit.json")
    assert (report["format"], report["config"]["audit"]) == (1, 200)
    half = report["methods"]["mine:Half"]
    assert (half["verdict"], half["scale"]["per_seed"]) == ("rescaled", approx([0.5, 0.5]))
    assert half["noise"]["mean"] == approx(report["methods"]["vanilla"]["noise"]["mean"])
    assert "mine:Half" in result.stdout
    assert "| mine:Half | 0.5 [" in Path("output/audit.md").read_text("utf-8")
    assert "\nHalf & 0.50 {[}" in Path("output/audit.tex").read_text("utf-8")
    assert Image.open("output/reinforce_baseline_audit.png").width > 1000


def test_solved_is_left_out_under_another_time_limit(experiment):
    assert "Solved: at some time" in experiment("--methods vanilla").stdout
    assert "olved" not in experiment("--methods vanilla --max-episode-steps 100").stdout


def test_counts_and_switches_as_people_type_them(experiment):
    task = "--env FrozenLake-v1 --episodes None --methods vanilla"
    experiment(f"{task} --total-steps 1000 --batch-steps 250 --env-kwargs is_slippery=False")
    for no in "no", "OFF":
        flags = (
            f"--total-steps 1e3 --batch-steps 2.5e2 --num-seeds 2.0 --env-kwargs is_slippery={no}"
        )
        experiment(f"{task} {flags} --output-dir typed")
        assert tables("typed") == tables()
    experiment("--methods vanilla --sweep episodes 1e1")
    assert summary("output/sweep_episodes/10")["config"]["episodes"] == 10
