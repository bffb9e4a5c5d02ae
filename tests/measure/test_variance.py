import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from pytest import approx

from reinforce_lab.errors import RunFailed
from reinforce_lab.measure.probe import KEPT_STEPS, StepSample
from reinforce_lab.measure.variance import RunningVariance, WindowVariance
from reinforce_with_baseline import networks, train

from by_hand import gradient_by_hand, summed_returns, trace_of_covariance
from helpers import rollouts_for, small_settings


@pytest.mark.parametrize("window", [2, 7, 100])
@pytest.mark.parametrize("shrink", [1, 0.5])
def test_window_variance_matches_numpy_even_as_the_vectors_vanish(window, shrink):
    noise = np.random.default_rng(0).normal(3, 1, (60, 37))
    vectors = (noise * 1e4 * shrink ** np.arange(60)[:, None]).astype(np.float32)
    variance = WindowVariance(window)
    assert variance.add(vectors[0]) is None
    for count in range(2, 61):
        expected = trace_of_covariance(vectors[:count][-window:])
        assert variance.add(vectors[count - 1]) == approx(expected, rel=1e-6, abs=0)


def test_running_variance_matches_numpy():
    vectors = np.random.default_rng(0).normal(1e4, 1, (20, 9)).astype(np.float32)
    variance = RunningVariance()
    for vector in vectors:
        variance.add(vector)
    assert variance.variance == approx(trace_of_covariance(vectors))


def test_a_run_records_the_variance_of_its_gradients_from_before_any_clipping(script):
    gradients = []

    def update(policy, optimizer, baseline, batch, settings):
        gradients.append(gradient_by_hand(policy, batch[0], summed_returns(batch[0].rewards, 0.99)))
        estimate = script.batch_loss(policy, baseline, batch, settings)
        optimizer.zero_grad()
        estimate.loss.backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 0.001)
        optimizer.step()
        return estimate

    script.update = update
    curves = train(small_settings(episodes=6, window=3), "vanilla", 0).curves
    for name, series in ("grad_variance", gradients), ("loss_variance", curves["loss"]):
        expected = [trace_of_covariance(series[:count][-3:]) for count in range(2, 7)]
        assert curves[name] == approx(expected, rel=1e-4)
    first_returns = summed_returns([1] * curves["steps"][0], 0.99)
    assert curves["advantage_mean"][0] == approx(first_returns.mean())
    assert curves["advantage_std"][0] == approx(first_returns.std())


def ratio_by_hand(method, weigh, batches, **changes):
    """The run's last probe, and the same from its own stream's episodes, in NumPy."""
    settings = small_settings(episodes=4, probe_episodes=5, lr=1e-30, scaling="none", **changes)
    run, rollouts = train(settings, method, 0), rollouts_for(settings, purpose="probe")
    played = [rollouts.play(settings.batch_episodes) for _ in range(5 * batches)][-batches:]

    def variance(with_baseline):
        gradients = [
            sum(
                gradient_by_hand(rollouts.policy, each, weigh(each, batch, with_baseline))
                for each in batch
            )
            for batch in played
        ]
        return trace_of_covariance(gradients)

    return run.probes[-1]["variance_ratio"], approx(
        variance(networks(run)[1]) / variance(None), 1e-3
    )


def less_constant(returns, baseline):
    return returns - (baseline.mean_return.value.item() if baseline else 0)


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_the_probe_takes_both_gradients_on_the_same_episodes_of_its_own_stream(reduction):
    def weigh(episode, _, baseline):
        divisor = len(episode.rewards) if reduction == "mean" else 1
        return less_constant(summed_returns(episode.rewards, 0.99), baseline) / divisor

    reported, expected = ratio_by_hand("constant", weigh, 5, loss_reduction=reduction)
    assert reported == expected


def test_an_edit_to_the_returns_reaches_the_probe(script):
    script.discounted_returns = lambda rewards, gamma: torch.full([len(rewards)], sum(rewards))

    def weigh(episode, _, baseline):
        return less_constant(np.full(len(episode.rewards), episode.score), baseline)

    reported, expected = ratio_by_hand("constant", weigh, 5)
    assert reported == expected


def test_the_probe_draws_whole_batches():
    def weigh(episode, batch, baseline):
        returns = summed_returns(episode.rewards, 0.99)
        other = batch[1] if episode is batch[0] else batch[0]
        theirs = np.pad(summed_returns(other.rewards, 0.99), (0, 500))[: len(returns)]
        return returns - theirs * bool(baseline)

    reported, expected = ratio_by_hand("leave-one-out", weigh, 5, batch_episodes=2)
    assert reported == expected != 1


@pytest.mark.parametrize(("episodes", "expected"), [(8, [0, 2, 4, 6, 8]), (1, [0, 1])])
def test_the_probe_runs_at_each_quarter(episodes, expected):
    run = train(small_settings(episodes=episodes, batch_episodes=3), "constant", 0)
    assert [probe["episode"] for probe in run.probes] == expected
    steps_baseline = run.probe_sample[:, 0] - run.probe_sample[:, 1]
    assert steps_baseline == approx(run.baseline["mean_return.value"].item(), rel=1e-4)


def test_a_probe_keeps_a_fair_sample_in_flat_memory():
    sample, sizes = StepSample(), []
    for episode in range(100):
        sample.add(torch.full((KEPT_STEPS // 4, 2), float(episode)))
        sizes.append(len(pickle.dumps(sample)))
    assert sizes[-1] < sizes[9] + 100
    assert sample.rows.mean() == approx(49.5, abs=2)


def test_the_scene_is_a_fall_from_when_episodes_first_last_a_fifth_of_the_limit():
    settings = small_settings(episodes=150, lr=0.01, max_episode_steps=200)
    run = train(settings, "baseline", 0)
    steps, scene = run.curves["steps"], run.scene
    due = next(n for n in range(1, 151) if steps[max(n - 20, 0) : n].sum() >= 800)
    assert due - 20 < scene["episode"] <= scene["after"] == due
    index = scene["episode"] - 1
    assert scene["returns"].numpy() == approx(summed_returns([1] * steps[index], 0.99))
    assert steps[index] > np.median(steps[due - 20 : due])
    _, critic = networks(train(replace(settings, episodes=due), "baseline", 0))
    assert scene["map_values"].equal(critic.value_at(scene["map_states"], 20))
    at_step_20 = scene["map_states"][:, 2] == scene["angle"][20]
    assert scene["values"][20].item() == approx(scene["map_values"][at_step_20].item(), 1e-4)
    assert scene["advantages"].equal(scene["returns"] - scene["values"])
    assert abs(scene["angle"][-1]) > 0.15
    assert scene["angle"][-1] in scene["map_states"][:, 2]


@pytest.mark.parametrize("probe_episodes", [0, 2])
def test_advantages_that_would_broadcast_are_refused(script, probe_episodes):
    class Column(script.Baseline):
        def forward(self, states):
            return torch.zeros(len(states), 1)

    script.METHODS["column"] = Column
    with pytest.raises(RunFailed, match="one number a step"):
        train(small_settings(probe_episodes=probe_episodes), "column", 0)
