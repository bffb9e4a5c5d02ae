from pathlib import Path

from reinforce_lab import reports
from reinforce_with_baseline import train

import gymnasium as gym
import numpy as np
import pytest
import torch
from pytest import approx

from conftest import csv_rows, rollouts_for, small_settings, summary, tables


def toy(name, **changes):
    return small_settings(env=f"toy_envs:{name}-v0", **changes)


@pytest.mark.parametrize("name", ["Count", "Reuses", "Integers"])
def test_every_step_keeps_its_own_float32_state(name):
    states = rollouts_for(toy(name)).play().states
    assert (states.tolist(), states.dtype) == ([[0], [1], [2]], torch.float32)


def test_nested_observations_are_flattened():
    assert rollouts_for(toy("Nested")).play().states[2].tolist() == [0, 0, 1, 0, 1, 0, 0.5, 0.5]


def test_discrete_actions_count_from_their_start():
    rollouts = rollouts_for(toy("Bandit"))
    indices = [rollouts.play().actions.item() for _ in range(30)]
    assert set(indices) == {0, 1, 2}
    assert rollouts.env.unwrapped.received == [index - 1 for index in indices]


def test_only_what_goes_to_the_environment_is_clipped():
    rollouts = rollouts_for(toy("Aim"))
    rollouts.policy.log_std.data.fill_(np.log(3))
    samples = np.concatenate([rollouts.play().actions.numpy() for _ in range(300)])
    assert samples.std(axis=0) == approx(3, rel=0.2)
    assert np.array_equal(rollouts.env.unwrapped.received, samples.clip(-1, 1)[:, :, None])


@pytest.mark.parametrize(("name", "best"), [("Bandit", -1), ("Aim", 0)])
def test_one_step_tasks_with_negative_rewards_are_learnt(name, best):
    run = train(toy(name, episodes=400, lr=0.01, batch_episodes=2), "constant", 0)
    first, last = run.curves["return"][:20].mean(), run.curves["return"][-50:].mean()
    assert best - last < (best - first) / 2
    assert name == "Bandit" or run.policy["log_std"].max() < 0


def test_an_environment_that_drops_its_seed_still_repeats_with_or_without_the_probe():
    first, again, other = (
        train(toy("CarelessDice", probe_episodes=probe), "baseline", seed).curves["return"].tolist()
        for probe, seed in [(0, 0), (3, 0), (0, 1)]
    )
    assert first == again != other
    assert len(set(first)) == 4


def test_all_zero_rewards_give_null_and_never_nan(drawing_experiment):
    result = drawing_experiment("--env toy_envs:Unpaid-v0")
    assert result.returncode == 0
    baseline = summary()["methods"]["baseline"]
    assert baseline["probe"][-1]["variance_ratio"]["per_seed"] == [None, None]
    assert baseline["solved_at"] == [None, None]
    assert b"nan" not in tables()[0] + result.stdout.encode()


def test_a_missing_time_limit_is_announced(experiment):
    flags = "--env toy_envs:Endless-v0 --episodes 1 --methods vanilla --num-seeds 1"
    assert "end after 1000 steps" in experiment(flags).stderr
    assert csv_rows()[0]["steps"] == "1000"
    assert "no time limit" not in experiment(f"{flags} --max-episode-steps 7").stderr
    assert csv_rows()[0]["steps"] == "7"


def test_titles_and_thresholds_follow_the_environment(experiment, monkeypatch):
    gym.register("lab/my_task-v2", "toy_envs:Count", reward_threshold=np.float32(0.5))
    drawn = []
    monkeypatch.setattr(reports, "write_figure", lambda path, figure: drawn.append(figure))
    experiment("--env lab/my_task-v2 --episodes 100 --probe-episodes 0")
    assert summary()["methods"]["vanilla"]["solved_at"] == [100, 100]
    assert drawn[0].get_suptitle() == "lab/my_task-v2: return during training (2 seeds)"
    assert "solved (0.5)" in drawn[0].axes[0].get_legend_handles_labels()[1]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Crashes", "ZeroDivisionError: division by zero (at toy_envs.py:"),
        ("NanReward", "the reward is not finite"),
        ("InfObservation", "the observation is not finite"),
        ("Overflows", "the loss is not finite"),
    ],
)
def test_a_failed_run_exits_1_and_names_its_place(experiment, name, cause):
    result = experiment(f"--env toy_envs:{name}-v0 --seed 4")
    assert result.returncode == 1
    assert "vanilla, seed 4, episode 3" in result.stderr
    assert cause in result.stderr
    assert [path.name for path in Path("output").rglob("*")] == ["runs"]


def test_runs_that_finished_before_a_failure_are_kept(experiment):
    result = experiment("--env toy_envs:Crashes-v0 --probe-episodes 0 --sweep episodes 2 3")
    assert result.returncode == 1
    assert len(list(Path("output/sweep_episodes/2/runs").iterdir())) == 4
