import shutil
import sys
import types
from pathlib import Path

import pytest
import torch
from pytest import approx

from reinforce_lab import figures, load_results
from reinforce_lab.report.results import Results
from reinforce_lab.store.run_files import load_run
from reinforce_with_baseline import evaluate, networks

from helpers import ROOT, csv_rows, run_files, summary, tables

# Written by the first release of each format. Never regenerate them.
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
    a_curve = load_run(flipped).curves["loss"].tobytes()
    flipped.write_bytes(flipped.read_bytes().replace(a_curve, a_curve[::-1]))
    shutil.copy(intact, swapped)
    message = experiment("--resume").stderr
    assert [path.name in message for path in run_files()] == [True, True, True, False]
    assert tables() == expected


def test_ctrl_c_inside_the_kernel_is_an_interruption_and_no_failure(experiment, monkeypatch):
    def interrupted_kernel(*_):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr("reinforce_lab.play.kernel.act", interrupted_kernel)
    assert experiment().returncode == 130


TASK = """
import gymnasium, pathlib, toy_envs

class Mine(toy_envs.Count):
    def pay(self, action):
        return float(pathlib.Path("prize.txt").read_text()) if self.episode == 9 else action

gymnasium.register("Mine-v0", Mine, max_episode_steps=3)
"""


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_a_changed_data_file_is_noticed_and_the_earlier_run_is_kept(experiment):
    Path("my_task.py").write_text(TASK)
    flags = (
        "--env my_task:Mine-v0 --methods constant --num-seeds 1 --episodes 100 --lr 0.05 --resume"
    )
    for prize, reused in ("1", 0), ("2", 0), ("1", 1):
        Path("prize.txt").write_text(prize)
        assert f"Reusing {reused} of 1" in experiment(flags).stderr
    assert len(run_files()) == 2


def test_the_digest_covers_the_training_modules(experiment, monkeypatch):
    experiment()
    read = Path.read_bytes
    for name, reused in ("table.py", 4), ("kernel.py", 0), ("ratio.py", 0):
        monkeypatch.setattr(
            Path, "read_bytes", lambda path, name=name: read(path) + b"#" * (path.name == name)
        )
        assert f"Reusing {reused} of 4" in experiment("--resume").stderr


def test_the_digest_ignores_standard_modules_wherever_they_lie(experiment, monkeypatch):
    experiment()
    Path("_ssl.pyd").write_text("as on Windows")
    module = types.SimpleNamespace(__file__=str(Path("_ssl.pyd").absolute()))
    monkeypatch.setitem(sys.modules, "_ssl", module)
    assert "Reusing 4 of 4" in experiment("--resume").stderr


def test_a_full_disk_is_one_line(experiment, monkeypatch):
    write = Path.write_bytes
    monkeypatch.setattr(Path, "write_bytes", lambda path, data: write(Path("/dev/full"), data))
    result = experiment()
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: cannot write to {Path.cwd()}/output/runs: No space")


def test_a_folder_opens_the_runs_that_it_reports_on_even_without_their_files(experiment):
    experiment("--gamma 0.5")
    experiment("--batch-episodes 2 --episodes 7")
    runs = load_results("output").runs["baseline"]
    assert [(run.seed, run.settings["gamma"], bool(run.policy)) for run in runs] == [
        (0, 0.99, True),
        (1, 0.99, True),
    ]
    shutil.rmtree("output/runs")
    assert load_results("output").summary == summary()["methods"]


def test_a_stored_run_opens_whole_and_replays(render):
    run = load_run(STORED / "run.pt")
    rows = csv_rows(STORED / "episodes.csv")
    for name in "return", "steps", "loss", "grad_variance", "advantage_mean", "advantage_std":
        assert run.curves[name].tolist() == [float(row[name]) for row in rows if row[name]]
    assert len(run.probes) == 5
    result = render("--policy", str(STORED / "run.pt"))
    assert result.returncode == 0
    assert "The code has changed" in result.stderr
    assert "baseline: return 15 in 15 steps" in result.stdout  # as that release played it
    values = networks(run)[1](torch.ones(2, 4))
    assert values.tolist() == approx([-3.553433, -3.553443])  # as that release's critic gave them


@pytest.mark.parametrize(
    "folder",
    [STORED / "output", *(ROOT / f"tests/format_{number}" for number in range(2, 6))],
    ids=list("12345"),
)
def test_a_stored_folder_opens_whole(folder, experiment):
    results = load_results(folder)
    assert all(run.policy for runs in results.runs.values() for run in runs)
    for method, stored in summary(folder)["methods"].items():
        keys = ["final_return", "loss_variance"]
        if method != "grpo":  # its drawdown now counts starts, and was stored by episodes
            keys.append("drawdown")
        for key in keys:
            assert results.summary[method][key]["per_seed"] == approx(stored[key]["per_seed"])
    experiment()
    assert experiment("--compare output", str(folder)).returncode == 0


def test_without_scaling_a_stored_run_is_trained_again_as_it_was(experiment):
    experiment("--methods vanilla state-only --loss-reduction mean --scaling none --episodes 12")
    stored = csv_rows(STORED / "tutorial.csv")
    assert [row["return"] for row in csv_rows()] == [row["return"] for row in stored]
    assert [float(row["loss"]) for row in csv_rows()] == approx(
        [float(row["loss"]) for row in stored], 1e-4
    )


def test_a_newer_format_is_refused_by_name(render):
    torch.save({"format": 99}, "future.pt")
    assert "newer release" in render("--policy future.pt").stderr


def test_a_file_of_format_3_keeps_its_scene_and_its_probes():
    results = load_results(ROOT / "tests/format_3")
    stored = summary(ROOT / "tests/format_3")["methods"]["baseline"]["probe"]
    for ours, theirs in zip(results.summary["baseline"]["probe"], stored, strict=True):
        assert ours["variance_ratio"]["per_seed"] == theirs["variance_ratio"]["per_seed"]
    assert figures.scene(results).axes[0].get_title() == "Learned value, at step 20"
    assert "map_truth" in results.runs["baseline"][0].scene


def test_the_probes_that_are_derived_are_those_that_format_4_stored():
    run = load_results(ROOT / "tests/format_4").runs["grpo"][0]
    stored = [{key: probe[key] for key in probe if key != "steps"} for probe in run.probes]
    run.stored_probes = []
    assert run.probes == stored != []


def test_a_file_of_format_5_still_does_what_it_did_when_it_was_saved():
    (run,) = load_results(ROOT / "tests/format_5").runs["weighted"]
    assert run.behaviour
    assert len(evaluate(run, episodes=2)) == 2  # which refuses a network that acts otherwise


def test_a_gaussian_policy_of_format_3_fits_todays_networks():
    policy, critic = networks(load_run(ROOT / "tests/format_3/pendulum.pt"))
    saved = torch.load(ROOT / "tests/format_3/pendulum.pt")
    policy.load_state_dict(saved["policy"])  # as the recipe for a warm start does
    critic.load_state_dict(saved["baseline"])
    assert critic.clock.horizon == 20


def test_ctrl_c_saves_the_run_so_far_and_nothing_takes_it_for_finished(experiment, render):
    flags = "--env toy_envs:Interrupted-v0 --episodes 20 --methods baseline --num-seeds 1"
    flags += " --max-episode-steps 5"
    Path("stop").touch()
    result = experiment(flags)
    (path,) = run_files()
    assert result.returncode == 130
    assert f"as far as episode 7: {path.absolute()}" in result.stderr
    assert "trains the others from their start" in result.stderr
    Path("stop").unlink()

    run = load_run(path)
    assert (run.finished, len(evaluate(run, 3))) == (False, 3)
    assert "baseline (unfinished): mean return" in render(f"--policy {path}").stdout
    assert list(Results.of(run).runs) == ["baseline, unfinished"]
    assert "Reusing 0 of 1" in experiment(f"{flags} --resume").stderr
    (whole,) = load_results("output").runs["baseline"]
    assert whole.curves["loss"][:7].tolist() == run.curves["loss"].tolist()
    assert len(whole.curves["loss"]) == 20
