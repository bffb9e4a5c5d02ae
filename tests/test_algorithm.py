import copy
from pathlib import Path

from benchmarks.short_corridor import gradient_estimates, standard_error
from reinforce_lab.errors import BadInput
from reinforce_lab.variance import flatten
from reinforce_with_baseline import METHODS, RunningMean, discounted_returns, train, update

import numpy as np
import pytest
import torch
from pytest import approx

from by_hand import gradient_by_hand, summed_returns
from conftest import rollouts_for, small_settings


class Learner:
    def __init__(self, method, **changes):
        self.settings = small_settings(**changes)
        self.rollouts = rollouts_for(self.settings)
        self.policy = self.rollouts.policy
        self.optimizer = torch.optim.Adam(self.policy.parameters(), self.settings.lr)
        self.baseline = METHODS[method](self.rollouts.task, self.settings)

    def update(self, *batch):
        return update(self.policy, self.optimizer, self.baseline, batch, self.settings)


@pytest.mark.parametrize(("gamma", "expected"), [(0.5, [1, 0, 4]), (0, [1, -2, 4]), (1, [3, 2, 4])])
def test_returns_by_hand(gamma, expected):
    assert discounted_returns([1, -2, 4], gamma).tolist() == expected


def test_returns_of_a_full_episode_are_a_geometric_series():
    expected = (1 - 0.99 ** np.arange(500, 0, -1)) / 0.01
    assert discounted_returns([1.0] * 500, 0.99).numpy() == approx(expected)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "toy_envs:Bandit-v0"])
@pytest.mark.parametrize("reduction", ["sum", "mean"])
@pytest.mark.parametrize("method", METHODS)
def test_update_takes_the_policy_gradient_with_the_baseline_from_before_it(method, reduction, env):
    learner = Learner(method, env=env, loss_reduction=reduction, gamma=0.9, value_lr=0.1)
    learner.update(learner.rollouts.play())
    batch = [learner.rollouts.play() for _ in range(3)]
    expected_advantages, gradients = [], []
    for episode in batch:
        values = learner.baseline(episode.states).detach().numpy()
        assert values.shape == (len(episode.rewards),)
        expected_advantages.append(summed_returns(episode.rewards, 0.9) - values)
        divisor = len(values) if reduction == "mean" else 1
        gradients.append(
            gradient_by_hand(learner.policy, episode, expected_advantages[-1]) / divisor
        )

    _, advantages = learner.update(*batch)

    for actual, expected in zip(advantages, expected_advantages, strict=True):
        assert actual.numpy() == approx(expected, abs=1e-4)
    gradient = -flatten(each.grad for each in learner.policy.parameters())
    assert gradient == approx(np.mean(gradients, axis=0), abs=1e-5 * np.abs(gradients).max())


@pytest.mark.parametrize("method", ["baseline", "state-only"])
def test_no_policy_gradient_reaches_the_critic(method):
    learner = Learner(method)
    learner.baseline.learn = lambda *_: None
    learner.update(learner.rollouts.play())
    assert [each.grad for each in learner.baseline.parameters()] == [None] * 6


def test_the_critic_takes_one_adam_step_on_the_squared_error_at_its_own_rate():
    learner = Learner("state-only", value_lr=0.05)
    episode, before = learner.rollouts.play(), copy.deepcopy(learner.baseline.net)
    errors = before(episode.states).detach().numpy()[:, 0] - summed_returns(episode.rewards, 0.99)
    learner.update(episode)
    bias = learner.baseline.net[-1].bias
    assert bias.grad.item() == approx(2 * errors.mean())
    assert (bias - before[-1].bias).item() == approx(0.05)


@pytest.mark.parametrize("method", ["baseline", "state-only"])
def test_the_critics_error_falls(method):
    learner = Learner(method, value_hidden=32, value_lr=0.01)
    episode = learner.rollouts.play()
    errors = [learner.update(episode)[1][0].square().mean() for _ in range(150)]
    assert errors[-1] < 0.05 * errors[0]


def test_a_running_mean_is_plain_for_twenty_samples_and_then_fades():
    mean = RunningMean()
    for sample in range(1, 21):
        mean.add(torch.tensor(float(sample)))
    assert mean.value.item() == approx(10.5)
    mean.add(torch.tensor(110.5))
    assert mean.value.item() == approx(15.5)


def test_the_constant_is_the_mean_of_each_earlier_episodes_mean_return():
    baseline = Learner("constant").baseline
    assert baseline(torch.zeros(2, 4)).tolist() == [0, 0]
    baseline.learn([torch.tensor([3.0, 2, 1]), torch.tensor([10.0])], [])
    assert baseline(torch.zeros(2, 4)).tolist() == [6, 6]


def test_baseline_sees_the_discounted_time_left_and_scales_its_output():
    baseline = Learner("baseline", gamma=0.5, max_episode_steps=3).baseline
    baseline.learn([torch.tensor([1.0, 7])], [baseline(torch.zeros(2, 4))])  # root mean square 5
    baseline.net.forward = lambda inputs: inputs[:, -1:]
    assert baseline(torch.zeros(3, 4)).tolist() == approx([5, 5 * 1.5 / 1.75, 5 / 1.75])


def test_all_methods_play_the_same_first_episode_and_then_part():
    runs = [train(small_settings(episodes=30, lr=0.01), method, 5) for method in METHODS]
    assert len({run.curves["steps"][0] for run in runs}) == 1
    assert len({tuple(run.curves["loss"]) for run in runs}) == len(METHODS)
    assert runs[0].curves["loss"][0] == runs[-1].curves["loss"][0]  # the constant starts at zero


def test_a_short_run_learns_and_writes_nothing():
    settings = small_settings(episodes=200, hidden=128, value_hidden=128, probe_episodes=0)
    returns = train(settings, "baseline", 0).curves["return"]
    assert returns[-50:].mean() > 100  # a random policy lasts 22 steps
    assert not any(Path().iterdir())


def test_train_checks_its_arguments():
    with pytest.raises(BadInput, match="--gamma"):
        train(small_settings(gamma=2), "vanilla", 0)


def test_short_corridor_shows_no_bias_under_sum_and_bias_under_mean():
    samples = gradient_estimates(episodes=20_000, seed=0)

    def agrees(estimates, value):
        return abs(estimates.mean() - value) < 4 * standard_error(estimates)

    for b in 0, -10:
        assert agrees(samples["sum", b], 2)
        assert not agrees(samples["sum", b], 1)
        assert not agrees(samples["mean", b], 2)
    assert samples["sum", -10].var() < 0.6 * samples["sum", 0].var()
    assert not agrees(samples["mean", -10] - samples["mean", 0], 0)
