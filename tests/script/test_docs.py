"""The code in the docs runs, and does what they say."""

import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
import torch
from pytest import approx

from reinforce_lab import figures, load_results
from reinforce_lab.command.options import Options, ReplayOptions
from reinforce_lab.settings import flag
from reinforce_with_baseline import Settings

from helpers import ROOT, SCRIPT, csv_rows, run_files, small_settings, summary

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language="python"):
    """Each heading's first block of code."""
    sections = (ROOT / page).read_text("utf-8").split("\n## ")
    found = (
        (each.partition("\n")[0], re.search(rf"```{language}\n(.*?)```", each, re.S))
        for each in sections
    )
    return {heading: code[1] for heading, code in found if code}


RECIPES = blocks("docs/recipes.md")


def apply_diff(script, heading):
    """Edit the script's text as the recipe says, and run it in the module's place."""
    text, lines = SCRIPT.read_text("utf-8"), blocks("docs/recipes.md", "diff")[heading]
    old, new = ("".join(x[1:] for x in lines.splitlines(True) if x[0] != sign) for sign in "+-")
    assert text.count(old) == 1
    exec(compile(text.replace(old, new), SCRIPT, "exec"), vars(script))


def before_and_after(script, heading, method="baseline", **changes):
    before = script.train(small_settings(**changes), "baseline", 0)
    exec(RECIPES[heading], vars(script))
    return before, script.train(small_settings(**changes), method, 0)


@pytest.mark.parametrize("heading", RECIPES)
def test_a_recipe_changes_the_run_and_works_in_both_commands(script, experiment, render, heading):
    added = re.search(r'METHODS\["(.*)"\]', RECIPES[heading])
    method = added[1] if added else "baseline"
    is_squashed = heading == "A squashed Gaussian"
    env = "Pendulum-v1" if is_squashed else "CartPole-v1"
    before, after = before_and_after(script, heading, method, env=env, max_episode_steps=30)
    assert not before.policy["net.0.weight"].equal(after.policy["net.0.weight"])
    assert (bool(after.note), after.rescales) == (False, method == "normalized")
    flags = f"--env {env} --max-episode-steps 30 --eval-episodes 2"
    assert experiment(f"{flags} --methods vanilla {method}").returncode == 0
    assert render("--policy", str(next(Path("output/runs").glob(f"{method}*")))).returncode == 0


def test_normalised_advantages_have_mean_0_and_sd_1_over_the_batch(script):
    _, run = before_and_after(script, "Normalising the advantages", "normalized", batch_episodes=4)
    steps, means, sds = (run.curves[k] for k in ("steps", "advantage_mean", "advantage_std"))
    assert np.average(means, weights=steps) == approx(0, abs=1e-5)
    assert np.average(means**2 + sds**2, weights=steps) == approx(1, abs=1e-5)
    assert abs(means).min() > 1e-3  # so no episode was normalised by itself


def test_the_entropy_bonus_reaches_the_loss_and_the_probe(script):
    before, after = before_and_after(script, "An entropy bonus, with a flag")
    tossing = torch.tensor(2.0).log().item() * before.curves["steps"][0]
    assert after.curves["loss"][0] == approx(before.curves["loss"][0] - 0.5 * tossing, 0.01)
    plain, bonus = (
        script.train(small_settings(lr=1e-30, scaling="none", entropy=weight), "constant", 0)
        for weight in (0, 10)
    )
    assert plain.curves["return"].tolist() == bonus.curves["return"].tolist()
    assert bonus.probes[-1]["variance_ratio"] != approx(plain.probes[-1]["variance_ratio"], 0.01)


@pytest.mark.parametrize("budget", ["", "--episodes None --total-steps 50000 --batch-steps 1000"])
def test_runs_of_unequal_length_work_in_every_report(script, experiment, budget):
    if not budget:
        apply_diff(script, "Stop when solved")
    flags = f"--env toy_envs:Lengths-v0 --episodes 400 --lr 0.01 --probe-episodes 32 {budget}"
    assert experiment(flags).returncode == 0
    results = load_results("output")
    assert len(results.lengths) > 1
    for run in results.runs["baseline"]:
        returns, steps = run.curves["return"], run.curves["steps"].cumsum()
        if not budget:
            assert results.summary["baseline"]["solved_at"][run.seed] == len(returns) < 400
        else:
            per_update = np.diff(steps[run.curves["update_episode"] - 1], prepend=0)
            assert 1000 <= per_update.min() <= per_update.max() < 1100
            assert 50_000 <= steps[-1] < 51_100
        assert run.probes[-1]["episode"] == len(returns)
    assert "Reusing 4 of 4" in experiment(f"{flags} --resume").stderr
    assert experiment(f"{flags} --num-seeds 1 --audit 64").returncode == 0


def test_several_critic_steps(script):
    apply_diff(script, "Several critic steps")
    seen = []
    script.train(small_settings(episodes=1), "state-only", 0, lambda x: seen.append(x.baseline))
    assert {state["step"].item() for state in seen[0].optimizer.state.values()} == {5}


def test_a_run_starts_from_saved_weights(script, experiment):
    experiment("--methods baseline --num-seeds 1 --lr 0.1")
    saved = torch.load(run_files()[0].rename("start.pt"))
    apply_diff(script, "Start from a saved run")
    run = script.train(small_settings(lr=1e-30), "baseline", 5)
    assert run.policy["net.2.weight"].equal(saved["policy"]["net.2.weight"])


def test_a_quantity_of_ones_own_reaches_the_run_file_the_csv_and_a_figure(script, experiment):
    apply_diff(script, "Record a number of your own")
    experiment("--batch-episodes 2 --lr 1e-6")
    assert torch.load(run_files()[0])["curves"]["entropy"].tolist() == approx([np.log(2)] * 2, 0.05)
    assert [bool(row["entropy"]) for row in csv_rows()[:4]] == [False, True] * 2
    assert Path("output/reinforce_baseline_recorded.png").exists()
    (axes,) = figures.recorded(load_results("output")).axes
    assert axes.get_lines()[0].get_xydata() == approx(np.array([[2, 0.693], [4, 0.693]]), 0.05)


def test_the_readmes_own_idea_is_audited(experiment):
    Path("mine.py").write_text(blocks("README.md")["Try it"], "utf-8")
    (line,) = re.findall(r"^python \S+ (.*mine:.*)$", PAGES[0].read_text("utf-8"), re.M)
    assert (
        experiment(f"{line} --audit 64 --episodes 8 --num-seeds 1 --output-dir output").returncode
        == 0
    )
    assert "mine:" in list(summary(name="audit.json")["methods"])[-1]


def test_the_references_environment_is_learned(experiment):
    Path("guess.py").write_text(blocks("docs/reference.md")["Your own environment"], "utf-8")
    experiment("--env guess:Guess-v0 --episodes 500 --hidden 128 --num-seeds 1 --methods baseline")
    assert summary()["methods"]["baseline"]["solved_at"][0]


def test_the_references_program_runs(drawing_experiment):
    drawing_experiment()
    exec(blocks("docs/reference.md")["From Python"], {})
    assert Path("mine.pdf").read_bytes().startswith(b"%PDF")


def test_an_exported_policy_runs_with_torch_alone(script, experiment, monkeypatch):
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", True)
    experiment()
    exec(blocks("docs/reference.md")["Exporting a policy"], {})
    states = [[0, 0, angle, angle] for angle in (-9.0, -0.1, 0.1, 9.0)]
    program = (
        "import sys, torch; act = torch.export.load('policy.pt2').module();"
        f"print(act(torch.tensor({states})).tolist(), 'gymnasium' in sys.modules)"
    )
    act = script.agent(load_results("output").runs["baseline"][0])
    printed = subprocess.check_output([sys.executable, "-I", "-c", program], text=True)
    assert printed == f"{list(map(act, states))} False\n"


def test_the_reference_has_every_flag():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    for kind in Settings, Options, ReplayOptions:
        assert [each.name for each in fields(kind) if f"`{flag(each.name)}" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_never_into_the_output_folder(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        assert "output/" not in target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_stopping_when_solved_goes_on_where_a_task_has_no_threshold(script):
    apply_diff(script, "Stop when solved")
    settings = small_settings(env="toy_envs:Count-v0", episodes=110)
    assert len(script.train(settings, "vanilla", 0).curves["return"]) == 110


def test_the_tour_runs_and_is_stored_with_its_pictures():
    def pictures(notebook):
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        assert not [output for output in outputs if output.get("name") == "stderr"]
        return sum("image/png" in output.get("data", {}) for output in outputs)

    notebook = nbformat.read(ROOT / "docs/tour.ipynb", as_version=4)
    stored = pictures(notebook)
    assert pictures(nbclient.execute(notebook, cwd=str(ROOT / "docs"))) == stored >= 6
