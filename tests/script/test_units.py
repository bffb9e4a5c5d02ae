"""Units do not matter."""

import numpy as np
import pytest
import torch
from pytest import approx

from reinforce_lab.play.scaling import IntoBox, Standardize
from reinforce_with_baseline import evaluate, train

from helpers import Player, toy


def returns(name, method="baseline", episodes=40, seed=0, **kwargs):
    settings = toy(name, episodes=episodes, hidden=64, probe_episodes=0, env_kwargs=kwargs)
    return train(settings, method, seed).curves["return"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["vanilla", "constant", "baseline"])
@pytest.mark.parametrize("name", ["Cue", "Dial"])
def test_other_units_give_the_same_episodes(name, method, seed):
    rng = np.random.default_rng(seed)
    unit, pay, width = 10 ** rng.uniform(-8, 8, 3)
    zero, low = rng.uniform(-100, 100, 2) * [unit, width]
    units = {"readings": (zero - unit, zero + unit), "pay": pay}
    units |= {"low": np.float32(low), "high": np.float32(low + width)} if name == "Dial" else {}
    expected = returns(name, method, seed=seed)
    assert returns(name, method, seed=seed, **units) / pay == approx(expected, rel=0.01)


@pytest.mark.parametrize("pay", [1e-12, 1e12])
def test_even_extreme_rewards_give_the_same_episodes(pay):
    assert returns("Cue", pay=pay) / pay == approx(returns("Cue"))


@pytest.mark.parametrize(
    ("name", "kwargs", "floor"),
    [
        ("Cue", {"readings": (15, 25)}, 4.8),
        ("Cue", {"pay": 1e-4}, 4.8e-4),
        ("Pixels", {}, 4.8),
        ("Dial", {"low": 5, "high": 35}, 3.85),  # the first policy earns 3.6
        ("Pair", {}, 4.7),
        ("Switches", {}, 4.8),
    ],
)
def test_easy_tasks_are_learned_with_the_defaults(name, kwargs, floor):
    assert returns(name, episodes=400, **kwargs)[-50:].mean() > floor


def test_standardising_matches_numpy_and_spares_flags_and_constants():
    layer = Standardize(Player(toy("Nested")).task)  # 4 one-hot, 2 flags and 2 readings
    states = torch.tensor(np.random.default_rng(0).normal(1e3, 5, (50, 8))).float()
    states[:, :6], states[:, 7] = states[:, :6] > 1e3, 0.1
    assert not layer(states)[:, 6:].any()
    for part in states.split(7):
        layer.observe(part)
    readings = states[:, 6].double().numpy()
    assert layer(states)[:, 6].numpy() == approx(
        (readings - readings.mean()) / readings.std(), abs=1e-4
    )
    assert layer(states)[:, :6].equal(states[:, :6])
    assert layer(states + 1e4)[0, 6:].tolist() == [10, 0]


def test_a_mean_stays_near_a_bounded_box_and_is_free_in_an_open_one():
    task = Player(toy("Aim")).task
    box = type(task.action_space)(
        np.float32([5, 2, -np.inf, 3]), np.float32([35, np.inf, np.inf, 3])
    )
    layer = IntoBox(type(task)(**vars(task) | {"action_bounds": box}))
    assert layer(torch.zeros(4)).tolist() == [20, 3, 0, 3]
    assert layer(torch.full([4], 99.0)).tolist() == [50, 102, 99, 5]


def test_the_probe_leaves_the_statistics_alone():
    run = train(toy("Cue", probe_episodes=5), "baseline", 0)
    assert run.policy["standardize.moments"][0].tolist() == [20, 20]


@pytest.mark.parametrize("stand_in", [9999.0, 1e12])
def test_a_rare_stand_in_does_not_hide_the_signal(stand_in):
    assert returns("Blind", episodes=400, stand_in=stand_in)[-50:].mean() > 4.6


@pytest.mark.parametrize("rollout", ["auto", "torch"])
def test_a_float64_reading_far_from_zero_gives_the_same_episodes(rollout):
    near, far = (
        train(
            toy("Blind", episodes=40, lr=0.02, rollout=rollout, env_kwargs={"origin": x}),
            "baseline",
            0,
        )
        for x in (0, 1.7e9)
    )
    assert far.curves["return"].tolist() == near.curves["return"].tolist()


def test_a_huge_bound_means_no_bound():
    huge, none = (returns("Steer", bound=bound) for bound in (1e12, np.inf))
    assert huge.tolist() == none.tolist()


def test_a_gaussian_becomes_precise():
    assert returns("Steer", episodes=2000)[-50:].mean() > 4.2  # the first policy earns −11


def test_very_short_episodes_have_a_baseline_from_the_second_one_on():
    run = train(toy("Balance", episodes=4, max_episode_steps=5), "baseline", 0)
    first, *later = run.curves["advantage_mean"]
    assert first > 1e4  # more gradients of this size would stall Adam for thousands of updates
    assert later == approx([0] * 3, abs=5)


@pytest.mark.parametrize("limit", [None, 1000])
def test_a_task_that_keeps_its_own_time_is_learned(limit):
    settings = toy("Shift", episodes=150, hidden=64, max_episode_steps=limit)
    assert train(settings, "baseline", 0).curves["return"][-50:].mean() > 59.5  # chance earns 55


def test_rare_readings_that_are_real_are_learned():
    run = train(
        toy("Spikes", episodes=1000, hidden=128, value_hidden=128, probe_episodes=0), "baseline", 0
    )
    assert evaluate(run, greedy=True).mean() > 2  # the best earns 3, and chance 0


@pytest.mark.parametrize("stand_ins", [[], [9999], [-1e5], [-1e12, 1e12]])
@pytest.mark.parametrize("seed", range(3))
def test_only_stand_ins_are_left_out_of_the_statistics(stand_ins, seed):
    rng = np.random.default_rng(seed)
    real = np.append(rng.normal(30, 5, 300), [] if stand_ins else rng.uniform(1e3, 3e3, 30))
    states = torch.tensor(rng.permutation(np.append(real, stand_ins * 20)))[:, None]
    layer = Standardize(Player(toy("Count")).task)
    for part in states.split(50):
        layer.observe(part)
    assert (layer.mean.item(), 1 / layer.inverse_sd.item()) == approx((real.mean(), real.std()))


@pytest.mark.parametrize("rollout", ["auto", "torch"])
@pytest.mark.parametrize("rounds", [1, 5])
def test_a_small_spread_is_not_blurred_whatever_the_readings_size(rollout, rounds):
    settings = toy("Latitude", episodes=200, lr=0.02, rollout=rollout, max_episode_steps=rounds)
    assert evaluate(train(settings, "baseline", 0), 20, greedy=True).mean() == rounds
