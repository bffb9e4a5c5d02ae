"""Every number that users read, from small made-up runs whose answers are known."""

import re

import numpy as np
import pytest
import torch
from matplotlib.colors import rgb_to_hsv, to_rgb
from pytest import approx

from reinforce_lab import figures
from reinforce_lab.errors import BadInput
from reinforce_lab.measure.audit import SeedAudit
from reinforce_lab.measure.tally import finding
from reinforce_lab.report import audit_table, episodes_csv, table
from reinforce_lab.report.audit_table import Audit
from reinforce_lab.report.colours import BUILT_IN, colours
from reinforce_lab.report.results import Results

from helpers import made_up_run

T_OF_TWO = 12.706  # the 97.5% point with one degree of freedom


@pytest.fixture
def results():
    def noise(grad, loss):
        return {"grad_variance": grad, "loss_variance": loss}

    def without(*variances):
        return {"grad_variance_without": variances}

    runs = {
        "vanilla": [
            made_up_run("vanilla", 0, [8, 4, 0, 4], **noise([10, 20, 30], [1, 2, 3])),
            made_up_run("vanilla", 1, [2, 6, 10, 6], **noise([40, 60, 80], [5, 6, 7])),
        ],
        "baseline": [
            made_up_run(
                "baseline",
                0,
                [2, 8, 14, 16],
                [20] * 4,
                [1, 0.1],
                **noise([1, 2, 9], [7] * 3),
                **without(10, 10, 10),
            ),
            made_up_run(
                "baseline",
                1,
                [9, 5, 3, 3],
                [5] * 4,
                [0.8, 0.3],
                **noise([3, 6, 9], [9] * 3),
                **without(10, 20, 30),
            ),
        ],
    }
    return Results(runs, {"target_return": 7})


def test_the_summary(results):
    vanilla, baseline = results.summary.values()
    assert vanilla["final_return"] == {
        "mean": 5,
        "low": approx(5 - T_OF_TWO, abs=1e-3),
        "high": approx(5 + T_OF_TWO, abs=1e-3),
        "median": 5,
        "per_seed": [4, 6],
    }
    per_seed = {k: v["per_seed"] for k, v in baseline.items() if isinstance(v, dict)}
    assert per_seed == {
        "final_return": [10, 5],
        "mean_return": [10, 5],
        "difference_from_vanilla": [6, -1],
        "difference_at_equal_steps": [5 - 4, 5 - 4],  # within 40 steps, and within 20
        "variance_ratio": [0.2, 0.3],
        "grad_variance": [4, 6],
        "loss_variance": [7, 9],
        "drawdown": [0, 4],
    }
    assert vanilla["drawdown"]["per_seed"] == [4, 0]
    assert (baseline["share_beating_vanilla"], baseline["steps"]) == (0.5, 100)
    assert (vanilla["target_at"], baseline["target_at"]) == ([None, 3], [3, 2])
    probes = [(each["episode"], each["variance_ratio"]["per_seed"]) for each in baseline["probe"]]
    assert probes == [(0, [1, 0.8]), (4, [0.1, 0.3])]
    assert vanilla["difference_from_vanilla"] is vanilla["share_beating_vanilla"] is None


def test_the_final_return_covers_50_episodes_and_solving_takes_100():
    run = made_up_run("vanilla", 0, list(range(200)))
    run.reward_threshold = 60
    results = Results.of(run)
    assert results.summary["vanilla"]["final_return"]["mean"] == 174.5
    assert results.summary["vanilla"]["solved_at"] == [111]
    assert table.columns_of(results)["solved"] == ["1/1"]


def test_the_table_and_its_verdicts(results):
    lines = table.report(results).splitlines()
    assert lines[0] == "CartPole-v1, 4 episodes, 2 seeds"
    assert [re.split(r"\s{2,}", line) for line in lines[3:5]] == [
        ["vanilla", *["5 [-7.71, 17.7]"] * 2, "2", "-"],
        ["baseline", *["7.5 [-24.3, 39.3]"] * 2, "2", "0.25 [0.0197, 3.17]"],
    ]
    assert lines[8:] == [
        "baseline - vanilla, paired by seed: +2.5 [-42.0, +47.0]: "
        "these seeds do not separate them.",
        "  At equal steps: +1 [+1, +1]: baseline ends higher.",
        "  At equal episodes it is ahead on 1/2 seeds.",
        "vanilla: the moving average reaches 7 on 1/2 seeds.",
        "baseline: the moving average reaches 7 on 2/2 seeds, the median seed at episode 2.5.",
    ]


def test_a_ratio_is_marked_where_it_rescales_and_hidden_where_nothing_was_learned(results):
    results.runs["baseline"][0].rescales = True
    assert "3.17]*" in (report := table.report(results))
    assert "* Not comparable" in report
    flat = Results.of([made_up_run(m, 0, [-200] * 4, ratios=[1, 4e-5]) for m in results.runs])
    assert "nothing to learn from" in (report := table.report(flat))
    assert "e-05" not in report
    assert "paired" not in report


def test_users_text_stays_text(tmp_path):
    name = r"=_my|$\bad{$ 50%"
    results = Results.of([made_up_run(name, 0, [1, -3], ratios=[1, 2])])
    assert r"| =\_my\|\$\\bad{\$ 50% | -1 |" in table.table_of(results).as_markdown()
    assert (
        r"=\_my\textbar{}\$\textbackslash{}bad\{\$ 50\% & $-$1 &"
        in table.table_of(results).as_latex()
    )
    episodes_csv.write_episodes(results, tmp_path / "cells")
    assert f"'{name},0,2,-3.0," in (tmp_path / "cells").read_text()
    for draw in figures.returns, figures.probe:
        assert draw(results)._repr_png_().startswith(b"\x89PNG")


def drawn(axes, label):
    (line,) = (each for each in axes.get_lines() if each.get_label() == label)
    return line.get_xydata().T.tolist()


def test_the_return_figure(results):
    by_episode, _, at_end = figures.returns(results).axes
    assert drawn(by_episode, "baseline") == [[1, 2, 3, 4], [5.5, 6, 7.5, 9]]
    assert by_episode.get_lines()[0].get_ydata().tolist() == [8, 6, 2, 2]
    assert drawn(by_episode, "target (7)")[1] == [7, 7]
    assert at_end.collections[1].get_offsets()[:, 1].tolist() == [10, 5]
    low, high = by_episode.get_ylim()
    assert 1 < low < high < 16  # the intervals reach from −24 to 39


def test_the_steps_panel_does_not_lag_where_episodes_grow_longer():
    lengths = [20] * 100 + [400] * 100  # the policy is good from step 2,000 on
    (axes,) = figures.returns(made_up_run("m", 0, lengths, lengths, window=50), x="steps").axes
    steps, returns = drawn(axes, "m")
    assert np.interp([1500, 2800], steps, returns).tolist() == [20, 400]


def test_a_mean_curve_goes_on_to_the_tables_value_after_a_seed_has_ended():
    runs = [made_up_run("m", 0, [0, 0, 8, 8]), made_up_run("m", 1, [0, 0, 0, 0, 4, 4])]
    sweep = {0.1: Results({"m": runs}), 0.2: Results({"m": runs[:1]}), 0.3: Results({})}
    figure = figures.sweep_curves("lr", sweep)
    (axes,) = figure.axes  # one method, so one panel
    assert drawn(axes, "--lr 0.1") == [[1, 2, 3, 4], [0, 0, 2, 4]]
    (dotted,) = (each for each in axes.get_lines() if each.get_linestyle() == ":")
    assert dotted.get_xydata().T.tolist() == [[4, 5, 6], [4, 5, 6]]
    assert "some seeds have ended" in " ".join(figure.get_supxlabel().split())


def test_the_variance_and_probe_figures(results):
    by_episode, _ = figures.variance(results).axes
    assert drawn(by_episode, "vanilla") == [[2, 3, 4], [25, 40, 55]]
    assert drawn(by_episode, "baseline's episodes,\nwith b = 0")[1] == [10, 15, 20]
    assert drawn(figures.probe(results).axes[0], "baseline") == [[0, 4], approx([0.9, 0.2])]


def test_methods_meet_at_equal_skill_however_soon_they_get_there():
    def run(method, pace, share):
        returns = np.minimum(np.arange(600) * pace, 100) - 200.0
        skill = (returns[1:] + returns[:-1]) / 2  # the window holds two episodes
        variance = np.where(returns[1:] < -100, share * np.exp(skill / 20), 1e-30)
        return made_up_run(method, 0, returns, grad_variance=variance)

    by_episode, by_skill = figures.variance([run("vanilla", 0.25, 1), run("fast", 1, 0.1)]).axes
    for label, share in ("vanilla", 1), ("fast", 0.1):
        skills, variances = drawn(by_skill, label)
        assert variances == approx(share * np.exp(np.array(skills) / 20), rel=0.01)
        assert -200 < skills[0] < -190 < -115 < skills[-1] < -100
    assert drawn(by_episode, "fast")[0][-1] == approx(97, abs=1)
    assert by_episode.get_ylim()[0] > 1e-6


def test_a_run_that_never_learns_is_drawn_whole():
    noise = np.random.default_rng(0).normal(size=400)
    for returns in noise, 0 * noise:
        by_episode, by_skill = figures.variance(made_up_run("m", 0, returns, window=50)).axes
        assert drawn(by_episode, "m")[0][-1] == 400
        if returns.any():
            assert set(drawn(by_skill, "m")[1]) == {1}
        else:
            assert "nothing to learn from" in by_skill.texts[0].get_text()


def test_the_ratio_covers_the_rise_however_long_the_run_goes_on_and_rounding_is_not_drawn():
    def run(length):
        returns = np.clip(np.arange(length) - 50, 0, 100).tolist()
        variances = np.interp(range(length - 1), [0, 55, 56, 160, 161], [0.9, 0.9, 0.1, 0.1, 1e-15])
        ones = np.ones(length - 1)
        return Results.of(
            made_up_run("constant", 0, returns, grad_variance=variances, grad_variance_without=ones)
        )

    assert [run(x).summary["constant"]["variance_ratio"]["mean"] for x in (200, 800)] == [0.1, 0.1]
    for axes in figures.variance(run(800)).axes:
        assert min(np.nanmin(line.get_ydata()) for line in axes.get_lines()) == 0.1


def test_cells_have_the_digits_that_tell_rows_apart():
    results = Results.of([made_up_run(k, 0, [x]) for k, x in (("a", 50004.3), ("b", 50002.5))])
    assert table.columns_of(results)["last-1 return"] == ["50004", "50002"]


def test_a_tie_gets_no_further_digits():
    results = Results.of([made_up_run(k, 0, [x]) for k, x in (("a", 96.12345), ("b", 96.12346))])
    assert table.columns_of(results)["last-1 return"] == ["96.1", "96.1"]


def test_an_upper_bound_is_rounded_up():
    judgement = {"unseen": {"per_seed": [0.05, 0.0812]}, "verdict": "no bias found"}
    assert audit_table.unseen_cell(judgement) == "9%"


def test_the_advantage_figure(results):
    assert figures.advantages(results) is None
    first, second = results.runs["baseline"]
    first.probe_sample, second.probe_sample = torch.tensor([[10.0, 2]]), torch.tensor([[2.0, -4]])
    first.curves["advantage_mean"] = np.array([5, 0, -5, 10])
    first.curves["value_loss"], second.curves["value_loss"] = np.ones(4), np.arange(4.0)
    histograms, course, errors = figures.advantages(results).axes
    assert histograms.get_legend_handles_labels()[1] == ["return G\n6 ± 4", "advantage\n-1 ± 3"]
    assert errors.get_lines()[0].get_ydata().tolist() == [0.5, 1, 1.5, 2]
    assert course.get_lines()[0].get_ydata().tolist() == [4, 0, -4, 8]
    # In episode 1, 20 steps lie at 5 ± 1 and 5 steps at 0 ± 1. Pooled, their variance is 1 + 4.
    band = course.collections[0].get_paths()[0].vertices
    assert sorted(set(band[band[:, 0] == 1, 1])) == approx([4 - 5**0.5, 4 + 5**0.5])


def test_a_tie_does_not_beat_vanilla():
    finals = {"vanilla": [5, 5, 5, 5], "constant": [5, 5, 6, 4]}
    runs = [made_up_run(m, seed, [0, x]) for m in finals for seed, x in enumerate(finals[m])]
    results = Results.of(runs)
    assert results.summary["constant"]["share_beating_vanilla"] == 0.25
    assert "ahead on 1/4 seeds" in table.report(results)


def test_the_interval_of_a_probes_ratio_stays_positive(results):
    ratio = results.summary["baseline"]["probe"][-1]["variance_ratio"]
    assert 0 < ratio["low"] < 0.2 < ratio["high"]


def test_three_seeds_tell_a_count_from_all_and_a_median_from_a_mean():
    runs = [made_up_run("constant", k, [0] + [x] * 100) for k, x in enumerate([9, 1, 1])]
    for run in runs:
        run.reward_threshold = 5
    assert table.columns_of(Results.of(runs))["solved"] == ["1/3"]
    curves = {"grad_variance": [1, 2, 9], "grad_variance_without": [10] * 3}
    ratio = Results.of(made_up_run("constant", 0, [0, 1, 2, 3], **curves)).summary["constant"]
    assert ratio["variance_ratio"]["mean"] == 0.2


def test_the_scene_figure(results):
    assert figures.scene(results) is None
    series = {"returns": [3, 2, 1], "values": [2, -2, 4], "advantages": [1, 4, -3]}
    scene = {"episode": 4} | {k: torch.tensor(v) for k, v in series.items()}
    results.runs["baseline"][0].scene = scene
    both, gap = figures.scene(results).axes
    assert (drawn(both, "return G")[1], drawn(both, "baseline b")[1]) == ([3, 2, 1], [2, -2, 4])
    assert gap.get_lines()[0].get_ydata().tolist() == [1, 4, -3]
    scene |= {"angle": torch.tensor([0, np.pi / 180, 0]), "map_step": 20}
    scene |= {"map_states": torch.eye(4)[2:] * np.pi / 18, "map_values": torch.tensor([7.0, 9])}
    scene["map_returns"] = torch.tensor([2.0, 12])
    cells, truth, angle, *_ = figures.scene(results).axes
    assert cells.collections[0].get_clim() == truth.collections[0].get_clim() == (0, 12)
    assert angle.get_lines()[0].get_ydata() == approx([0, 1, 0])
    hexagons = cells.collections[0]
    assert hexagons.get_offsets()[hexagons.get_array().tolist().index(7)].tolist() == approx(
        [10, 0], abs=1
    )


def test_the_sweep_figures_keep_a_bar_that_crosses_zero_on_the_log_axis(results):
    other = Results({"vanilla": results.runs["baseline"], "baseline": results.runs["vanilla"]})
    sweep = {0.5: results, 0.1: other}
    for run in results.all_runs:
        run.curves["grad_variance_without"] = np.empty(0)
    sweep = {value: Results(each.runs) for value, each in sweep.items()}
    final, noise, falls = figures.sweep("lr", sweep).axes
    assert [label.get_text() for label in falls.get_xticklabels()] == ["0.1", "0.5"]
    for axes, first in (final, [10, 5]), (falls, [0, 4]), (noise, [4, 6]):
        assert axes.collections[0].get_offsets()[:, 1].tolist() == first
    bar = noise.get_lines()[0]
    assert bar.get_ydata() == approx([5 - T_OF_TWO, 5 + T_OF_TWO], abs=1e-3)
    assert np.isfinite(noise.transData.transform(bar.get_xydata())).all()
    assert drawn(figures.sweep_curves("lr", sweep).axes[0], "vanilla")[1][-1] == 9


def test_a_sweep_draws_the_ratio_where_it_was_measured(results):
    _, noise, _ = figures.sweep("lr", {0.1: results.runs["baseline"]}).axes
    ratios = results.summary["baseline"]["variance_ratio"]["per_seed"]
    assert noise.collections[0].get_offsets()[:, 1].tolist() == ratios


def test_a_sweep_with_a_budget_in_steps_is_drawn_against_steps():
    def axes_of(total_steps):
        run = made_up_run("vanilla", 0, [1, 2, 3, 4], steps=[100, 200, 300, 400])
        run.settings["total_steps"] = total_steps
        return figures.sweep_curves("lr", {0.1: run}).axes[0]

    assert drawn(axes_of(1000), "--lr 0.1")[0][-1] == 1000
    assert drawn(axes_of(None), "--lr 0.1")[0][-1] == 4


def test_the_variance_figure_states_the_tables_ratio_and_draws_no_baseline_as_vanilla(results):
    by_episode, by_skill = figures.variance(results).axes
    (stated,) = re.findall(r"leaves ([\d.]+)", by_skill.texts[0].get_text())
    assert float(stated) == approx(results.summary["baseline"]["variance_ratio"]["mean"], 0.01)
    (dashed,) = (line for line in by_episode.get_lines() if line.get_linestyle() == "--")
    assert dashed.get_color() == by_episode.get_lines()[0].get_color() == BUILT_IN["vanilla"]


@pytest.mark.parametrize("other", ["vanilla", "clock-only", "mine:Own"])
def test_a_method_keeps_its_hue_in_every_folder_and_shares_it_with_no_other(other):
    methods = {f"{folder}: {name}": name for folder in "ab" for name in ("baseline", other)}
    found = list(colours(methods).values())
    hues = [rgb_to_hsv(to_rgb(colour))[0] for colour in found]
    assert len(set(found)) == 4
    assert hues[:2] == approx(hues[2:], abs=0.01)
    assert abs(hues[0] - hues[1]) > 0.1


def test_the_audits_table_and_figures():
    g = np.tile([3.0, 0], (32, 1))
    methods = {"a": finding(g, g, 360), "b": finding(g, g / 2 + [0, 2], 50)}
    limits = {"best_constant": finding(g, g, 180), "fitted_value": finding(g, g, 45)}
    along = {"no baseline": np.tile([12.0, -6], 40), "a": np.tile([4.0, 2], 40)}
    parabola = np.polynomial.Polynomial([360, -180, 30])
    seed = SeedAudit(5, 21.5, [1] * 80, methods, limits, parabola, along)
    config = {"env": "A-v0", "methods": ["a"], "episodes": 5, "audit": 80, "batch_episodes": 1}
    audit = Audit([seed], config | {"num_seeds": 1, "gamma": 0.9, "seed": 0})
    report = str(audit)
    assert [re.split(r"\s{2,}", line) for line in report.splitlines()[3:6]] == [
        ["a", "1 [1, 1]", "0 [0, 0]", "40.0 [40.0, 40.0]", "no bias found", "0%"],
        ["b", "0.5 [0.5, 0.5]", "0.8 [0.8, 0.8]", "8 [8, 8]", "biased", "-"],
        ["(best constant)", "-", "-", "20.0 [20.0, 20.0]", "-", "-"],
    ]
    assert "plain REINFORCE at γ = 0.9" in report
    assert figures.audit(audit).axes[0].get_lines()[3].get_xydata().tolist() == [[0.8, 1]]
    left, right = figures.mechanism(audit).axes
    assert "a return of 21.5" in report
    assert "a return of 21.5" in " ".join(left.figure.get_suptitle().split())
    running_means = [list(line.get_ydata()[:3]) for line in left.get_lines()]
    assert running_means.count([12, 3, 6]) == running_means.count([4, 3, 10 / 3]) == 8
    assert drawn(right, "best constant, 3") == [[3], [90]]
    assert drawn(right, "b ÷ its scale² (biased)")[1] == [200, 200]


def test_runs_with_other_settings_are_not_taken_for_seeds():
    runs = [made_up_run("vanilla", 0, [1, 2], window=window) for window in (2, 3)]
    assert list(Results.of(runs).runs) == ["vanilla, window=2", "vanilla, window=3"]
    with pytest.raises(BadInput, match="differ in their seeds"):
        Results.of(runs[:1] * 2)


def test_figures_follow_the_users_style(results):
    from matplotlib import rc_context

    with rc_context({"font.size": 20, "axes.facecolor": "black", "figure.figsize": (12, 9)}):
        figure = figures.returns(results)
    assert figure.axes[0].xaxis.label.get_size() == 20
    assert figure.axes[0].get_facecolor() == (0, 0, 0, 1)
    assert figure.get_figheight() == 9
