from pathlib import Path

from reinforce_lab.reports import FIGURES

import numpy as np
import pytest
from PIL import Image
from pytest import approx
from scipy import stats

from conftest import csv_rows, run_files, summary, tables


def test_the_summary_follows_from_the_csv(experiment):
    result = experiment("--episodes 60 --num-seeds 3 --methods vanilla constant --window 10")
    rows, methods, finals = csv_rows(), summary()["methods"], {}
    assert ",".join(rows[0]) == (
        "method,seed,episode,return,steps,loss,grad_variance,advantage_mean,advantage_std"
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
    ratio = (
        methods["constant"]["grad_variance"]["mean"] / methods["vanilla"]["grad_variance"]["mean"]
    )
    assert f" {ratio:.3g} " in result.stdout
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
    for name in FIGURES:
        assert name in result.stdout
        assert np.array(Image.open(Path("output", name))).std() > 0


def test_a_seed_alone_equals_that_seed_among_others(experiment):
    experiment("--num-seeds 4")
    among_others = [row for row in csv_rows() if (row["method"], row["seed"]) == ("baseline", "3")]
    experiment("--seed 3 --num-seeds 1 --methods baseline")
    assert csv_rows() == among_others


def test_without_the_probe_the_csv_is_the_same_and_only_its_figures_go(experiment):
    experiment()
    with_probe, saved = tables()[0], run_files()
    Path("output/notes.png").touch()
    experiment("--probe-episodes 0")
    assert tables()[0] == with_probe
    assert {path.name for path in Path("output").glob("*.png")} == {"notes.png", *[*FIGURES][:2]}
    assert set(saved) < set(run_files())


def test_input_as_people_type_it(experiment):
    experiment("--methods vanilla state-only --value-lr 0.001 --output-dir clean")
    experiment("--methods Vanilla,state_only --env CartPole --num_seeds=2", "--output-dir", "a é")
    assert tables("a é") == tables("clean")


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
