"""What a batch is: its episodes, its steps and its groups."""

import shutil

import numpy as np
import pytest
import torch

from reinforce_lab import figures, load_results
from reinforce_lab.errors import BadInput
from reinforce_lab.report.results import Results
from reinforce_with_baseline import Settings, networks, train

from helpers import made_up_run, small_settings, summary, toy


def batches_of(settings, method="vanilla"):
    batches = []
    train(settings, method, 0, lambda recorder: batches.append(recorder.batch))
    return batches


def test_a_batch_ends_with_the_episode_that_fills_its_steps():
    for batch in batches_of(small_settings(episodes=None, total_steps=2000, batch_steps=300)):
        steps = [episode.steps for episode in batch]
        assert sum(steps[:-1]) < 300 <= sum(steps)


@pytest.mark.parametrize(
    ("episodes", "total_steps", "expected"), [(None, None, 500), (None, 1800, 600), (9, 1800, 9)]
)
def test_the_default_episodes_do_not_cut_a_budget_of_steps_short(episodes, total_steps, expected):
    settings = toy("Count", episodes=episodes, total_steps=total_steps, batch_episodes=50)
    assert len(train(settings, "vanilla", 0).curves["return"]) == expected


def test_reports_say_what_the_runs_did(experiment):
    flags = "--env toy_envs:Count-v0 --episodes None --total-steps 210 --batch-steps 20"
    assert "210 steps in 70 episodes, 2 seeds" in experiment(flags).stdout
    assert load_results("output").summary == summary()["methods"]
    assert "Reusing 4 of 4" in experiment(f"{flags} --resume").stderr
    printed = experiment(f"{flags} --audit 60").stdout
    assert "after 70 episodes, frozen at a return of" in printed
    assert "63 fresh episodes in batches of 7" in printed


@pytest.mark.parametrize("env", ["CartPole-v1", "toy_envs:GlobalStart-v0"])
def test_a_group_shares_its_start_and_nothing_else(env):
    batches = batches_of(small_settings(env=env, episodes=14, batch_episodes=6, group_size=3))
    assert [[each.group for each in batch] for batch in batches] == [[0, 0, 0, 1, 1, 1]] * 2 + [
        [0, 0]
    ]
    episodes = [episode for batch in batches for episode in batch]
    starts = [tuple(episode.states[0].tolist()) for episode in episodes]
    assert starts == [starts[place - place % 3] for place in range(14)]
    assert len(set(starts)) == 5
    assert len({tuple(episode.states.flatten().tolist()) for episode in episodes}) == 14


def test_a_batch_of_steps_holds_whole_groups():
    settings = toy("Count", episodes=None, total_steps=30, batch_steps=13, group_size=4)
    assert [len(batch) for batch in batches_of(settings)] == [8, 8]


def test_an_environment_that_cannot_repeat_a_start_is_refused():
    with pytest.raises(BadInput, match="two different starts"):
        train(toy("NextStart", group_size=2), "vanilla", 0)


@pytest.mark.parametrize("size", [{"batch_episodes": 4}, {"batch_steps": 70}])
def test_only_a_method_of_groups_takes_the_whole_batch_as_one(size):
    def starts(method):
        batch = batches_of(small_settings(episodes=20, **size), method)[0]
        assert len(batch) > 1
        return {tuple(episode.states[0].tolist()) for episode in batch}

    assert len(starts("grpo")) == 1 < len(starts("leave-one-out"))


def test_grpo_learns_where_the_start_decides_most_of_the_return():
    run = train(Settings(env="toy_envs:Starts-v0", episodes=800, batch_episodes=8), "grpo", 0)
    policy, _ = networks(run)
    states = torch.tensor([[cue, level] for cue in (-1.0, 1.0) for level in (2.0, 10.0, 18.0)])
    right = torch.tensor([0, 0, 0, 1, 1, 1])
    assert policy(states).log_prob(right).exp().mean() > 0.95


@pytest.mark.parametrize("method", ["grpo", "dr-grpo", "rloo"])
def test_returns_that_differ_only_by_rounding_give_no_advantage(method):
    run = train(toy("Loop", episodes=32, batch_episodes=8), method, 0)
    assert np.ptp(run.curves["return"]) > 0
    assert not run.curves["advantage_mean"].any()


@pytest.mark.parametrize("episodes", [20, 21])
def test_a_method_that_needs_a_batch_always_gets_one(episodes):
    batches = batches_of(small_settings(episodes=episodes, batch_steps=5), "leave-one-out")
    assert [len(batch) for batch in batches] == [2] * 9 + [episodes - 18]


@pytest.mark.parametrize("group_size", [60, 0])
def test_recent_returns_cover_starts_and_not_episodes(group_size):
    returns = np.repeat(np.arange(70.0), 60)  # the n-th start is worth n
    run = made_up_run("grpo", 0, returns, window=10, update_episode=range(60, 4201, 60))
    run.settings["group_size"] = group_size
    results = Results({"grpo": [run]}, {"target_return": 14.5})
    assert results.summary["grpo"]["final_return"]["mean"] == np.mean(range(20, 70))
    assert results.summary["grpo"]["target_at"] == [20 * 60]
    line = figures.returns(results, x="episodes").axes[0].get_lines()[0]
    assert line.get_xydata()[-1].tolist() == [4200, 64.5]


def test_groups_are_known_without_the_run_files(experiment):
    experiment("--methods vanilla grpo --episodes 60 --batch-episodes 2 --window 5")
    shutil.rmtree("output/runs")
    assert load_results("output").summary == summary()["methods"]
