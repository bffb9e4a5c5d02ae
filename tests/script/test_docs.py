"""The code in the docs runs, and does what they say."""

import re
from dataclasses import fields
from pathlib import Path

import pytest
import torch
from pytest import approx

import render_cartpole_baseline
from reinforce_lab.command.experiment import Options
from reinforce_lab.settings import flag
from reinforce_with_baseline import Settings

from helpers import ROOT, small_settings, summary

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    """Each heading's first block of Python."""
    sections = (ROOT / page).read_text("utf-8").split("\n## ")
    found = (
        (each.partition("\n")[0], re.search(r"```python\n(.*?)```", each, re.S))
        for each in sections
    )
    return {heading: code[1] for heading, code in found if code}


RECIPES = blocks("docs/recipes.md")


def before_and_after(script, heading, method="baseline"):
    before = script.train(small_settings(), "baseline", 0)
    exec(RECIPES[heading], vars(script))
    return before, script.train(small_settings(), method, 0)


@pytest.mark.parametrize("heading", RECIPES)
def test_a_recipe_changes_the_run_and_works_in_both_commands(script, experiment, render, heading):
    method = "step-mean" if "own" in heading else "baseline"
    before, after = before_and_after(script, heading, method)
    assert not before.policy["net.0.weight"].equal(after.policy["net.0.weight"])
    assert (after.note == "") == (heading != "A wrapper")
    assert experiment(f"--methods vanilla {method}").returncode == 0
    assert render("--policy", str(next(Path("output/runs").glob(f"{method}*")))).returncode == 0


def test_the_entropy_bonus_reaches_the_loss_and_the_probe(script):
    before, after = before_and_after(script, "An entropy bonus, with a flag")
    tossing = torch.tensor(2.0).log().item() * before.curves["steps"][0]
    assert after.curves["loss"][0] == approx(before.curves["loss"][0] - 0.5 * tossing, 1e-4)
    plain, bonus = (
        script.train(small_settings(lr=1e-30, scaling="none", entropy=weight), "constant", 0)
        for weight in (0, 10)
    )
    assert plain.curves["return"].tolist() == bonus.curves["return"].tolist()
    assert bonus.probes[-1]["variance_ratio"] != approx(plain.probes[-1]["variance_ratio"], 0.01)


def test_the_readmes_own_idea_is_audited(experiment):
    Path("mine.py").write_text(blocks("README.md")["Audit your own idea"], "utf-8")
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


def test_the_reference_has_every_flag():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    for kind in Settings, Options, render_cartpole_baseline.Options:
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
