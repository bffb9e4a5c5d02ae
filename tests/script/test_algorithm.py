import copy
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from pytest import approx

from benchmarks.short_corridor import gradient_estimates, standard_error
from reinforce_lab import update_standardizers
from reinforce_lab.errors import BadInput, RunFailed, StopTraining
from reinforce_lab.settings import flag
from reinforce_with_baseline import (
    METHODS,
    RunningMean,
    discounted_returns,
    networks,
    train,
    update,
)

from by_hand import gradient_by_hand, summed_returns
from helpers import Player, episodes_paying, small_settings, toy


class Learner:
    def __init__(self, method, **changes):
        self.settings = small_settings(**changes)
        self.player = Player(self.settings, opinionated=True)
        self.policy = self.player.policy
        self.optimizer = torch.optim.Adam(self.policy.parameters(), self.settings.lr)
        self.baseline = METHODS.get(method, method)(self.player.task, self.settings)

    def update(self, batch=None):
        batch = batch or self.player.play()
        estimate = update(self.policy, self.optimizer, self.baseline, batch, self.settings)
        update_standardizers([self.baseline], batch)
        return estimate


@pytest.mark.parametrize(("gamma", "expected"), [(0.5, [1, 0, 4]), (0, [1, -2, 4]), (1, [3, 2, 4])])
def test_returns_by_hand(gamma, expected):
    assert discounted_returns([1, -2, 4], gamma).tolist() == expected


def test_returns_of_a_full_episode_are_a_geometric_series():
    expected = (1 - 0.99 ** np.arange(500, 0, -1)) / 0.01
    assert discounted_returns([1.0] * 500, 0.99).numpy() == approx(expected)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "toy_envs:Bandit-v0"])
@pytest.mark.parametrize(
    ("reduction", "scaling"), [("sum", "auto"), ("mean", "none"), ("batch-mean", "auto")]
)
@pytest.mark.parametrize("method", METHODS)
def test_update_takes_the_policy_gradient_with_the_baseline_from_before_it(
    method, reduction, scaling, env
):
    learner = Learner(
        method, env=env, loss_reduction=reduction, scaling=scaling, gamma=0.9, value_lr=0.1
    )
    learner.update()
    batch = learner.player.play(3)
    expected_advantages, gradients = [], []
    for episode in batch:
        values = learner.baseline(episode.states).detach().numpy()
        assert values.shape == (len(episode.rewards),)
        expected_advantages.append(summed_returns(episode.rewards, 0.9) - values)
        mean_length = np.mean([len(each.rewards) for each in batch])
        divisor = {"sum": 1, "mean": len(values), "batch-mean": mean_length}[reduction]
        gradients.append(
            gradient_by_hand(learner.policy, episode, expected_advantages[-1]) / divisor
        )

    estimate = learner.update(batch)

    for actual, expected in zip(estimate.advantages, expected_advantages, strict=True):
        assert actual.numpy() == approx(expected, abs=1e-4)
    gradient = -np.concatenate([each.grad for each in learner.policy.parameters()], axis=None)
    assert gradient == approx(np.mean(gradients, axis=0), abs=1e-4 * np.abs(gradients).max())


class Undetached(METHODS["state-only"]):
    def advantages(self, batch, returns, values):
        return [g - b for g, b in zip(returns, values, strict=True)]


@pytest.mark.parametrize("method", ["baseline", "state-only", Undetached])
def test_no_policy_gradient_reaches_the_critic(method):
    learner = Learner(method)
    learner.baseline.learn = lambda *_: None
    estimate = learner.update()
    assert [each.grad for each in learner.baseline.parameters()] == [None] * 6
    assert estimate.advantages[0].requires_grad == (method is Undetached)


def test_the_plain_critic_takes_one_adam_step_on_the_squared_error_at_its_own_rate():
    learner = Learner("state-only", value_lr=0.05, scaling="none")
    (episode,), before = learner.player.play(), copy.deepcopy(learner.baseline.net)
    errors = before(episode.states).detach().numpy()[:, 0] - summed_returns(episode.rewards, 0.99)
    learner.update([episode])
    bias = learner.baseline.net[-1].bias
    assert bias.grad.item() == approx(2 * errors.mean())
    assert (bias - before[-1].bias).item() == approx(0.05)


@pytest.mark.parametrize("method", ["baseline", "state-only"])
def test_the_critics_error_falls(method):
    learner = Learner(method, value_hidden=32, value_lr=0.01)
    (episode,), errors = learner.player.play(), []
    for _ in range(150):
        errors.append(learner.update([episode]).advantages[0].square().mean())
    assert errors[-1] < 0.05 * errors[1]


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


def test_the_horizon_critic_by_hand():
    baseline = Learner("baseline", gamma=1, max_episode_steps=2).baseline  # τ is 1, and then ½
    baseline.observe(episodes_paying(*[[0, 0]] * 8))
    baseline.learn([torch.tensor([5.0, 0])] * 8, [])  # the slope is 4, which leaves 1 and −2
    baseline.net.forward = lambda inputs: torch.ones(len(inputs), 1)
    assert baseline(torch.zeros(2, 4)).tolist() == approx([4 + 2.5**0.5, 2 + 2.5**0.5])


def test_the_clock_runs_down_from_a_length_that_is_met_twice_and_never_passed():
    baseline = Learner("baseline", gamma=1, max_episode_steps=10).baseline
    for length, horizon in (4, 10), (2, 10), (4, 4), (3, 4), (5, 10), (5, 5):
        baseline.observe(episodes_paying([0] * length))
        assert baseline.clock.time_left(torch.tensor([1])).item() == approx(1 - 1 / horizon)


def test_the_critic_knows_that_a_falling_pole_is_worth_little(script):
    shares = []

    def look(recorder):
        if np.mean(recorder.curves["return"][-20:]) >= 100:
            batch = [script.play_episode(recorder.env, recorder.sampler.actor()) for _ in range(20)]
            values = [recorder.baseline(episode.states) for episode in batch]
            shares.append(np.mean([each[-1] for each in values]) / torch.cat(values).mean())
            raise StopTraining

    for seed in range(8):
        with suppress(StopTraining):
            train(script.Settings(probe_episodes=0), "baseline", seed, look)
    assert np.median(shares) < 0.4


def test_while_every_episode_times_out_the_advantage_is_zero():
    run = train(small_settings(env="MountainCar-v0", probe_episodes=0), "baseline", 0)
    assert run.curves["advantage_std"][0] > 10
    assert run.curves["advantage_std"][1:].max() < 1e-4


def test_an_edit_to_the_returns_leaves_the_critics_clock_alone(script):
    script.discounted_returns = lambda rewards, gamma: torch.full([len(rewards)], sum(rewards))
    clock = Learner("baseline", gamma=0.5, max_episode_steps=3).baseline.clock.time_left(
        torch.arange(3)
    )
    assert clock.tolist() == approx([1, 1.5 / 1.75, 1 / 1.75])


@pytest.mark.parametrize("method", ["baseline", "state-only"])
def test_the_value_of_a_state_at_a_step_is_the_one_that_it_has_in_an_episode(method):
    _, baseline = networks(train(small_settings(value_lr=0.05), method, 0))
    states = torch.randn(30, 4, generator=torch.Generator().manual_seed(0)) / 10
    in_episode = baseline(states).detach()
    for step in 0, 7, 29:
        assert baseline.value_at(states, step)[step].item() == approx(in_episode[step].item(), 1e-5)
    assert baseline.value_at(states[:1].expand(600, 4), 3).std() == approx(0, abs=1e-5)


def test_all_methods_play_the_same_first_episode_and_then_part():
    runs = [train(small_settings(episodes=30, lr=0.01), method, 5) for method in METHODS]
    assert len({run.curves["steps"][0] for run in runs}) == 1
    assert len({tuple(run.curves["loss"]) for run in runs}) == len(METHODS)


def test_a_short_run_learns_on_the_fast_path_and_writes_nothing():
    settings = small_settings(episodes=200, hidden=128, value_hidden=128, probe_episodes=0)
    run = train(settings, "baseline", 0)
    assert run.curves["return"][-50:].mean() > 300  # a random policy lasts 22 steps
    assert run.note == ""
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    "wrong",
    [
        {"gamma": 2},
        {"episodes": 2.5},
        {"scaling": "off"},
        {"loss_reduction": None},
        {"lr": None},
        {"gamma": "0.5"},
        {"hidden": True},
        {"env": None},
        {"env_kwargs": None},
    ],
)
def test_train_checks_its_arguments(wrong):
    with pytest.raises(BadInput, match=f"{flag(next(iter(wrong)))} must be"):
        train(small_settings(**wrong), "vanilla", 0)


def test_train_leaves_the_caller_as_it_found_it():
    def draws():
        return random.random(), np.random.rand(), torch.rand(()).item()

    def reseed():
        random.seed(1), np.random.seed(1), torch.manual_seed(1)

    reseed()
    expected = draws()
    reseed()
    torch.set_num_threads(2)
    with torch.no_grad():
        train(small_settings(), "baseline", np.int64(0))
        with pytest.raises(RunFailed):
            train(toy("Crashes"), "vanilla", 0)
        assert not torch.is_grad_enabled()
    assert (draws(), torch.get_num_threads()) == (expected, 2)


def test_short_corridor_shows_no_bias_under_sum_and_bias_under_mean():
    samples = gradient_estimates(["vanilla", "baseline"], episodes=24_000, seed=0)

    def agrees(estimates, value):
        return abs(estimates.mean() - value) < 3.5 * standard_error(estimates)

    for method in "vanilla", "baseline":
        assert agrees(samples[method, "sum"], 2)
        assert not agrees(samples[method, "sum"], 1)
        assert not agrees(samples[method, "mean"], 2)
    assert samples["baseline", "sum"].var() < 0.6 * samples["vanilla", "sum"].var()


def test_the_optimizer_slows_down_and_centres_the_later_layers_rows(script):
    policy = Player(small_settings()).policy
    (optimizer, scheduler), rates = script.make_optimizer(policy, small_settings(lr=0.01)), []
    for _ in range(301):
        for weight in policy.parameters():
            weight.grad = torch.arange(float(weight.shape[-1])).expand_as(weight).clone()
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    assert rates == approx(0.01 / np.sqrt(1 + np.arange(301) / 750), rel=0.001)
    assert policy.net[0].weight.grad[0].tolist() == [0, 1, 2, 3]
    assert policy.net[2].weight.grad[0].tolist() == (np.arange(8) - 3.5).tolist()


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1", "toy_envs:Pair-v0"])
def test_an_episode_plays_with_the_scripts_own_parts(script, env):
    settings = small_settings(env=env)
    policy = Player(settings).policy
    episode = script.play_episode(script.make_env(settings, 0), policy)
    assert episode.score == approx(sum(episode.rewards))
    assert policy(episode.states).log_prob(episode.actions).shape == (len(episode.rewards),)


def test_threads_get_the_numbers_of_one_run_after_another():
    def losses(seed):
        return train(small_settings(episodes=20), "baseline", seed).curves["loss"].tolist()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(losses, range(3))) == list(map(losses, range(3)))


def test_a_critics_own_forward_is_used_in_a_batch_too():
    class Mine(METHODS["baseline"]):
        def forward(self, states):
            return super().forward(states) + 5

    player = Player(small_settings())
    values = Mine(player.task, small_settings()).values_of(player.play(2))
    assert set(torch.cat(values).tolist()) == {5}


def test_a_count_may_be_written_as_a_float():
    run = train(toy("Count", episodes=None, total_steps=3e1), "vanilla", 0)
    assert len(run.curves["return"]) == 10
