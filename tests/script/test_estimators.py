import numpy as np
import pytest
import torch
from pytest import approx

from reinforce_lab.errors import BadInput
from reinforce_with_baseline import algorithm, discounted_returns, train

from helpers import Player, episodes_paying, small_settings


def method(name, **changes):
    settings = small_settings(**changes)
    return algorithm().method(name)(Player(settings).task, settings)


def weights(name, *rewards, values=None, gamma=1, groups=(), **changes):
    returns = [discounted_returns(each, gamma) for each in rewards]
    values = [torch.tensor(values)] if values else [0 * each for each in returns]
    batch = episodes_paying(*rewards)
    for episode, group in zip(batch, groups, strict=False):
        episode.group = group
    return torch.cat(
        method(name, gamma=gamma, **changes).advantages(batch, returns, values)
    ).tolist()


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(("weight", "twin"), [(0, "vanilla"), (1, "baseline")])
def test_weighted_is_vanilla_at_0_and_baseline_at_1_to_the_byte(weight, twin, batch):
    settings = small_settings(episodes=30, lr=0.01, batch_episodes=batch, baseline_weight=weight)
    run, expected = train(settings, "weighted", 0), train(settings, twin, 0)
    for name in "return", "loss", "grad_variance":
        assert run.curves[name].tobytes() == expected.curves[name].tobytes()
    assert all(run.policy[name].equal(weights) for name, weights in expected.policy.items())


def test_weighted_subtracts_c_times_the_critic_and_the_critic_learns_the_same():
    def values(weight):
        torch.manual_seed(0)
        baseline = method("weighted", baseline_weight=weight)
        for _ in range(2):
            baseline.observe(episodes_paying([1] * 20))
            baseline.learn([torch.arange(20.0) ** 2], [])
        return baseline(torch.zeros(3, 4))

    assert values(1).all()
    assert values(1.5).tolist() == approx((1.5 * values(1)).tolist())


def test_clock_only_averages_the_episodes_that_reached_each_step():
    baseline = method("clock-only")
    baseline.learn([torch.tensor([3.0, 2]), torch.tensor([7.0])], [])
    assert baseline(torch.zeros(3, 4)).tolist() == [5, 2, 0]


def test_leave_one_out_counts_zero_after_an_episodes_end():
    assert weights("leave-one-out", [1, 2], [5], [0, 4, 0]) == [-1.5, 0, 1.5, 0, 3, 0]


def test_grpo_gives_every_step_its_episodes_z_score():
    assert weights("grpo", [1, 0], [3], [1, 4], gamma=0.5) == approx([-1, -1, 0, 1, 1])


def test_the_whole_return_is_discounted_and_the_same_at_every_step():
    assert weights("whole-return", [1, 4], [2], gamma=0.5) == [3, 3, 2]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dr-grpo", [-2, 0, 2, -5, 5]),
        ("rloo", [-3, 0, 3, -10, 10]),
        ("leave-one-out", [-3, 0, 3, -10, 10]),
        ("grpo", [-1, 0, 1, -(0.5**0.5), 0.5**0.5]),
    ],
)
def test_episodes_are_compared_within_their_group(name, expected):
    assert weights(name, [1], [3], [5], [10], [20], groups=[0, 0, 0, 1, 1]) == approx(expected)


def test_standardized_returns_span_the_batch():
    assert weights("standardized", [2e-9, 1e-9], [5e-9]) == approx([0, -1, 1], abs=1e-6)


@pytest.mark.parametrize(("lam", "first"), [(0, -2), (0.5, -1.5), (1, -1)])
def test_gae_by_hand(lam, first):
    assert weights("gae", [1, 4], values=[4.0, 2], gamma=0.5, gae_lambda=lam) == [first, 2]


@pytest.mark.parametrize("name", ["grpo", "standardized"])
@pytest.mark.parametrize("rewards", [[[3]], [[0.1], [0.1], [0.1]], [[0], [0]]])
def test_nothing_to_compare_gives_no_weight(name, rewards):
    assert weights(name, *rewards) == approx([0] * len(rewards), abs=1e-6)


@pytest.mark.parametrize("name", algorithm().method_names)
def test_every_method_copes_with_a_last_batch_of_one(name):
    run = train(small_settings(episodes=5, batch_episodes=2, probe_episodes=0, gamma=1), name, 0)
    needs_batch = algorithm().method(name).needs_batch
    assert run.curves["update_episode"].tolist() == ([2, 5] if needs_batch else [2, 4, 5])
    assert np.isfinite(run.curves["loss"]).all()
    assert run.rescales == (name in ("grpo", "dr-grpo", "standardized", "gae"))


@pytest.mark.parametrize("name", ["leave-one-out", "grpo", "rloo"])
def test_a_method_that_needs_a_batch_is_refused_by_name(name):
    with pytest.raises(BadInput, match=f"{name}.*--batch-episodes"):
        train(small_settings(), name, 0)
