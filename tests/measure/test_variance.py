from dataclasses import replace

import numpy as np
import pytest
import torch
from pytest import approx

from reinforce_lab.errors import RunFailed
from reinforce_lab.measure.variance import WindowVariance
from reinforce_with_baseline import networks, train

from by_hand import gradient_by_hand, summed_returns, trace_of_covariance
from helpers import small_settings, toy


@pytest.mark.parametrize("window", [2, 7, 100])
@pytest.mark.parametrize("shrink", [1, 0.5])
def test_window_variance_matches_numpy_even_as_the_vectors_vanish(window, shrink):
    noise = np.random.default_rng(0).normal(3, 1, (60, 37))
    vectors = (noise * 1e4 * shrink ** np.arange(60)[:, None]).astype(np.float32)
    variance = WindowVariance(window)
    variance.add(vectors[0])
    assert variance.value == 0
    for count in range(2, 61):
        expected = trace_of_covariance(vectors[:count][-window:])
        variance.add(vectors[count - 1])
        assert variance.value == approx(expected, rel=1e-6, abs=0)


def variance_of(vectors):
    variance = WindowVariance(len(vectors))
    for vector in vectors:
        variance.add(vector)
    return variance.value


def test_running_variance_matches_numpy():
    vectors = np.random.default_rng(0).normal(1e2, 1, (20, 9)).astype(np.float32)
    assert variance_of(vectors) == approx(trace_of_covariance(vectors))
    assert variance_of([vectors[0]] * 7) == 0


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


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ("constant", {}),
        ("baseline", {"loss_reduction": "mean"}),
        ("leave-one-out", {"batch_episodes": 2}),
    ],
)
def test_the_probe_compares_the_gradients_of_the_training_episodes(script, method, changes):
    settings = small_settings(episodes=14, probe_episodes=3, window=4, lr=0.01, **changes)
    trained, without, update = [], [], script.update

    def by_hand(policy, batch, weights):
        divisors = [len(x.rewards) if "loss_reduction" in changes else 1 for x in batch]
        steps = zip(batch, weights, divisors, strict=True)
        return np.mean([gradient_by_hand(policy, x, w) / n for x, w, n in steps], axis=0)

    def watched(policy, optimizer, baseline, batch, settings):
        weights = script.batch_loss(policy, baseline, batch, settings).advantages
        trained.append(by_hand(policy, batch, [each.numpy() for each in weights]))
        without.append(by_hand(policy, batch, [summed_returns(x.rewards, 0.99) for x in batch]))
        return update(policy, optimizer, baseline, batch, settings)

    script.update = watched
    run = train(settings, method, 0)
    expected = [trace_of_covariance(without[:count][-4:]) for count in range(2, len(without) + 1)]
    assert run.curves["grad_variance_without"] == approx(expected, rel=1e-3)
    ratio = trace_of_covariance(trained[-4:]) / trace_of_covariance(without[-4:])
    assert run.probes[-1]["variance_ratio"] == approx(ratio, rel=1e-3)
    episodes = [4, 6, 10, 12, 14] if "batch_episodes" in changes else [3, 6, 9, 12, 14]
    assert [probe["episode"] for probe in run.probes] == episodes


def test_the_probe_is_on_the_level_that_training_has_reached():
    run = train(toy("Levels", episodes=200, max_episode_steps=5, probe_episodes=32), "baseline", 0)
    assert run.probes[-1]["variance_ratio"] < 0.1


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
    assert scene["map_returns"][at_step_20].item() == scene["returns"][20]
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


def test_the_scene_shows_the_methods_own_advantages():
    scene = train(small_settings(gae_lambda=0), "gae", 0).scene
    following = np.append(scene["values"][1:], 0)
    assert scene["advantages"].numpy() == approx(
        1 + 0.99 * following - scene["values"].numpy(), abs=1e-4
    )


def test_the_value_loss_is_the_critics_mean_squared_error_before_it_learns():
    curves = train(small_settings(), "baseline", 0).curves
    assert curves["value_loss"] == approx(
        curves["advantage_mean"] ** 2 + curves["advantage_std"] ** 2
    )
    assert len(train(small_settings(), "vanilla", 0).curves["value_loss"]) == 0


def test_both_gradients_meet_the_same_dropout_and_measuring_changes_no_run(script):
    class Policy(script.Policy):
        def __init__(self, task, settings):
            super().__init__(task, settings)
            self.net.insert(2, torch.nn.Dropout(0.5))

    class Zero(script.Baseline):
        pass

    script.Policy = Policy
    measured, plain = (train(small_settings(probe_episodes=x), Zero, 0).curves for x in (2, 0))
    assert measured["loss"].tolist() == plain["loss"].tolist()
    assert measured["grad_variance_without"].tolist() == measured["grad_variance"].tolist()
