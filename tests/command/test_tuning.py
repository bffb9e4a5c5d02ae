from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from reinforce_lab import load_results
from reinforce_lab.command.sweeps import best_value
from reinforce_lab.report.results import Results
from reinforce_with_baseline import evaluate

from helpers import csv_rows, made_up_run, summary, tables

FLAGS = "--env toy_envs:Dial-v0 --episodes 30"


def test_each_method_trains_at_its_best_value_on_seeds_that_the_choice_has_not_seen(experiment):
    flags = f"{FLAGS} --sweep lr 1e-5 0.03 1e30 --tune"
    result = experiment(flags)
    assert result.returncode == 0
    assert "--lr 1e+30: training diverged for vanilla, baseline" in result.stdout
    rows, tuned = csv_rows("output/sweep_lr.csv"), summary()["config"]["tuned"]
    assert [row["mean"] for row in rows[-2:]] == ["", ""]
    for method, value in tuned["values"].items():
        tried = {float(x["mean"]): float(x["value"]) for x in rows[:4] if x["method"] == method}
        assert value == tried[max(tried)]
        assert (method in tuned["at_edge"]) == (value == 1e-5)
        experiment(f"{FLAGS} --methods {method} --lr {value} --seed 2 --output-dir alone")
        assert [x for x in csv_rows() if x["method"] == method] == csv_rows("alone/episodes.csv")
    assert "| --lr |" in Path("output/results.md").read_text()
    assert load_results("output").summary == summary()["methods"]
    before = tables()
    assert "Reusing 4 of 4" in experiment(f"{flags} --resume").stderr
    assert tables() == before


def test_a_best_value_at_the_edge_is_named_and_the_default_verdict_names_its_rate(experiment):
    assert "edge of the grid" in experiment(f"{FLAGS} --sweep lr 1e-3 1e-2 --tune").stdout
    assert "at one learning rate, 0.001" in experiment(FLAGS).stdout


def test_a_tie_goes_to_the_mean_return_of_all_episodes():
    starts = {1: (0, 9), 2: (5, 9), 3: (1, 9), 4: (900, 8)}
    sweep = {k: Results.of(made_up_run("m", 0, [a] + [b] * 50)) for k, (a, b) in starts.items()}
    assert best_value(sweep | {5: Results({})}, "m") == 2


def test_a_sweep_that_diverges_everywhere_fails(experiment):
    result = experiment("--sweep lr 1e30")
    assert (result.returncode, "diverged at every value" in result.stderr) == (1, True)


def test_against_pairs_the_others_with_that_method(experiment):
    result = experiment(f"{FLAGS} --methods vanilla constant baseline --against Baseline")
    methods = summary()["methods"]
    ours, theirs = (methods[x]["final_return"]["per_seed"] for x in ("constant", "baseline"))
    gaps = methods["constant"]["difference_from_against"]["per_seed"]
    assert gaps == approx(np.subtract(ours, theirs))
    assert "constant - baseline, paired" in result.stdout
    assert "constant - vanilla, paired" in result.stdout


def test_swept_seeds_do_not_overlap(experiment):
    experiment("--methods vanilla --sweep seed 1 0 2 50")
    seeds = [
        {x["seed"] for x in csv_rows(f"output/sweep_seed/{k}/episodes.csv")} for k in (0, 1, 2, 50)
    ]
    assert seeds == [{"0", "1"}, {"2", "3"}, {"4", "5"}, {"50", "51"}]


@pytest.mark.parametrize("seeds", [1, 2])
def test_evaluation_reaches_the_table_without_training(experiment, seeds):
    experiment(f"{FLAGS} --num-seeds {seeds}")
    result = experiment(f"{FLAGS} --num-seeds {seeds} --resume --eval-episodes 7")
    assert "training 0" in result.stderr
    results = load_results("output")
    assert results.summary == summary()["methods"]
    for key, greedy in ("eval_return", False), ("eval_return_greedy", True):
        reported = results.summary["baseline"][key]
        means = [evaluate(run, 7, greedy).mean() for run in results.runs["baseline"]]
        assert reported["per_seed"] == approx(means)
        assert reported["low"] < reported["mean"] < reported["high"]
    assert "Sampling and greedy" in result.stdout
