import pickle

import reinforce_with_baseline as script
from reinforce_lab.variance import KEPT_STEPS, Probe, RunningVariance, WindowVariance

import numpy as np
import pytest
import torch
from pytest import approx

from by_hand import gradient_by_hand, summed_returns, trace_of_covariance
from conftest import rollouts_for, small_settings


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


def test_a_run_records_the_variance_of_its_real_gradients_and_losses(monkeypatch):
    gradients, update = [], script.update

    def watched(policy, optimizer, baseline, batch, settings):
        weights = summed_returns(batch[0].rewards, settings.gamma)
        gradients.append(gradient_by_hand(policy, batch[0], weights))
        return update(policy, optimizer, baseline, batch, settings)

    monkeypatch.setattr(script, "update", watched)
    curves = script.train(small_settings(episodes=6, window=3), "vanilla", 0).curves
    for name, series in ("grad_variance", gradients), ("loss_variance", curves["loss"]):
        expected = [trace_of_covariance(series[:count][-3:]) for count in range(2, 7)]
        assert curves[name] == approx(expected, rel=1e-4)
    first_returns = summed_returns([1] * curves["steps"][0], 0.99)
    assert curves["advantage_mean"][0] == approx(first_returns.mean())
    assert curves["advantage_std"][0] == approx(first_returns.std())


def test_the_probe_compares_both_gradients_on_the_same_episodes():
    settings = small_settings(probe_episodes=5)
    rollouts, twin = rollouts_for(settings), rollouts_for(settings)
    baseline = script.ConstantBaseline(rollouts.task, settings)
    baseline.mean_return.add(torch.tensor(8.0))
    episodes = [twin.play() for _ in range(5)]
    without, with_baseline = (
        trace_of_covariance(
            [
                gradient_by_hand(twin.policy, e, summed_returns(e.rewards, 0.99) - b)
                for e in episodes
            ]
        )
        for b in (0, 8)
    )
    probe = script.probe(rollouts.policy, baseline, rollouts, settings)
    assert probe.variance_ratio == approx(with_baseline / without, rel=1e-4)
    assert probe.sample[:, 0] - probe.sample[:, 1] == approx(8)


@pytest.mark.parametrize(("episodes", "expected"), [(8, [0, 2, 4, 6, 8]), (1, [0, 1])])
def test_the_probe_runs_at_each_quarter(episodes, expected):
    run = script.train(small_settings(episodes=episodes, batch_episodes=3), "constant", 0)
    assert [probe["episode"] for probe in run.probes] == expected


def test_a_probe_keeps_a_fair_sample_in_flat_memory():
    probe, sizes = Probe(), []
    for episode in range(100):
        returns = torch.full((KEPT_STEPS // 4,), float(episode))
        probe.add(returns, returns, np.ones(500), np.ones(500))
        sizes.append(len(pickle.dumps(probe)))
    assert sizes[-1] < sizes[9] + 100
    assert probe.sample.mean() == approx(49.5, abs=2)
    assert probe.variance_ratio is None
