"""The instrument, against gradients that are known exactly."""

from functools import cache

import numpy as np
import pytest
import torch
from pytest import approx

import reinforce_with_baseline as script
from benchmarks.exact_tasks import Ladder, ladder_gradient
from reinforce_lab.measure.audit import audit_seed, lowest_point
from reinforce_lab.measure.tally import finding
from reinforce_lab.measure.verdicts import judge, noise, unseen

from by_hand import gradient_by_hand, summed_returns, trace_of_covariance
from helpers import Player, small_settings

LADDER = {
    "env": "benchmarks.exact_tasks:Ladder-v0",
    "gamma": 1,
    "batch_episodes": 8,
    "episodes": 80,
}


class Tenth(script.Baseline):
    def advantages(self, batch, returns, values):
        return [each / 10 for each in returns]


class Myopic(script.Baseline):
    def advantages(self, batch, returns, values):
        return [torch.tensor(episode.rewards) for episode in batch]


def audited(settings, methods, episodes):
    found = audit_seed(script.algorithm(), settings, methods, episodes, 0, lambda *_: None)
    return found, {k.split(":")[-1]: judge([x], episodes) for k, x in found.methods.items()}


@cache
def on_the_ladder():
    names = ["baseline", "vanilla", "leave-one-out", f"{__name__}:Tenth", f"{__name__}:Myopic"]
    settings = small_settings(**LADDER, scaling="none", value_lr=0.03)
    policy, _ = script.networks(script.train(settings, "baseline", 0))
    return *audited(settings, names, 8000), policy, settings


@pytest.mark.parametrize("method", ["baseline", "leave-one-out"])
def test_a_learned_baseline_and_leave_one_out_show_no_bias_and_less_noise(method):
    _, entries, *_ = on_the_ladder()
    assert entries[method]["verdict"] == "no bias found"
    assert entries[method]["noise"]["mean"] < 0.8 * entries["vanilla"]["noise"]["mean"]


def test_a_tenth_of_vanilla_is_rescaled_with_vanillas_noise():
    _, entries, *_ = on_the_ladder()
    found = entries["Tenth"]
    assert found["verdict"] == "rescaled"
    assert (found["scale"]["mean"], found["tilt"]["mean"]) == approx((0.1, 0), abs=1e-4)
    assert found["noise"]["mean"] == approx(entries["vanilla"]["noise"]["mean"], rel=1e-4)


def test_scale_and_tilt_match_dynamic_programming():
    _, entries, policy, _ = on_the_ladder()
    found, g, m = entries["Myopic"], ladder_gradient(policy), ladder_gradient(policy, myopic=True)
    scale = m @ g / (g @ g)
    assert found["verdict"] == "biased"
    for key, exact in ("scale", scale), ("tilt", np.linalg.norm(m - scale * g) / np.linalg.norm(m)):
        assert found[key]["low"] <= exact <= found[key]["high"]
        assert found[key]["mean"] == approx(exact, abs=0.1)


def test_noise_and_the_fitted_value_match_the_ladders_exact_values():
    found, entries, policy, settings = on_the_ladder()
    g, player = ladder_gradient(policy), Player(settings, seed=1)
    player.policy.load_state_dict(policy.state_dict())
    chances, values = policy(torch.eye(3)).probs.detach().numpy(), np.zeros((Ladder.steps + 1, 3))
    for t in reversed(range(Ladder.steps)):
        later = (1 - Ladder.ends) * values[t + 1][Ladder.next_rungs]
        values[t] = (chances * (Ladder.rewards + later)).sum(axis=1)
    plain, centred = [], []
    for each in player.play(4000):
        returns, rungs = summed_returns(each.rewards, 1), each.states.argmax(1).numpy()
        plain.append(gradient_by_hand(policy, each, returns))
        centred.append(gradient_by_hand(policy, each, returns - values[range(len(rungs)), rungs]))
    assert entries["vanilla"]["noise"]["mean"] == approx(trace_of_covariance(plain) / (g @ g), 0.3)
    assert found.limits["fitted_value"].variance == approx(trace_of_covariance(centred), 0.15)


def test_the_best_constant_matches_the_corridors_exact_parabola(script):
    from benchmarks.short_corridor import Coin

    script.Policy = lambda *_: Coin()
    env = "benchmarks.exact_tasks:ShortCorridor-v0"
    settings = small_settings(env=env, gamma=1, episodes=1, lr=1e-30, batch_episodes=4)
    found, _ = audited(settings, ["vanilla"], 16_000)
    for b in 0, -10, -20:  # the coin has two weights, each with this variance
        assert found.parabola(b) / 2 == approx(733 + 74 * b + 3 * b**2, rel=0.25)
    assert lowest_point(found.parabola) == approx(-37 / 3, rel=0.15)
    assert found.limits["best_constant"].variance / 2 == approx(276.67, rel=0.2)
    plain, centred = found.clouds.values()
    assert centred[:, 0].var() < 0.8 * plain[:, 0].var()
    assert (
        abs((plain - centred)[:, 0].mean()) < 4 * (plain - centred)[:, 0].std() / len(plain) ** 0.5
    )


def test_the_reference_is_summed_even_where_the_methods_are_not():
    _, entries = audited(small_settings(**LADDER, loss_reduction="mean"), ["vanilla"], 2000)
    assert entries["vanilla"]["scale"]["high"] < 0.5


@pytest.mark.parametrize(("factor", "verdict"), [(-1, "biased"), (0.1, "rescaled")])
def test_an_edit_to_the_script_does_not_move_the_reference(script, factor, verdict):
    script.advantage = lambda returns, values: factor * (returns - values)
    _, entries = audited(small_settings(**LADDER), ["vanilla"], 1000)
    assert (entries["vanilla"]["verdict"], entries["vanilla"]["scale"]["mean"]) == (
        verdict,
        approx(factor, 1e-3),
    )


def test_a_baseline_that_is_fitted_first_in_update_is_caught(script):
    update = script.update

    def fitting_first(policy, optimizer, baseline, batch, settings):
        baseline.mean_return.value.fill_(sum(batch[0].rewards) / 2)
        return update(policy, optimizer, baseline, batch, settings)

    script.update = fitting_first
    _, entries = audited(small_settings(**LADDER | {"batch_episodes": 1}), ["constant"], 2000)
    assert entries["constant"]["scale"]["high"] < 0.8


def made_up(rng, signal, bias=0, size=3000):
    """With far more noise in each block than there is signal."""
    g, m = rng.normal(size=(2, 32, size))
    g[:, 0] += signal
    m[:, :2] += [signal, bias]
    return finding(g, m, 1)


@pytest.mark.parametrize(("signal", "size"), [(100, 3000), (5, 3000), (5, 2), (1, 2), (0.6, 5)])
def test_noise_does_not_pass_for_bias_and_verdicts_follow_their_intervals(signal, size):
    rng = np.random.default_rng(0)
    entries = [judge([made_up(rng, signal, size=size)], 1000) for _ in range(100)]
    assert sum(each["verdict"] in ("biased", "rescaled") for each in entries) <= 5
    if signal >= 5:
        assert sum(each["scale"]["low"] <= 1 <= each["scale"]["high"] for each in entries) >= 93
    for each in entries:
        if each["verdict"] == "no bias found":
            assert each["tilt"]["low"] == 0 <= each["tilt"]["high"] < 0.25 > each["unseen"]["mean"]
        if each["verdict"] == "inconclusive":
            assert each["episodes_to_settle"] > 1000
    assert ("no bias found" in {each["verdict"] for each in entries}) == (
        (signal, size) in ((100, 3000), (5, 2))
    )


def test_the_verdict_reads_every_seed():
    rng = np.random.default_rng(1)
    pooled = judge([made_up(rng, 20, bias) for bias in (0, 20, 20)], 1000)
    assert pooled["verdict"] == "biased"
    assert pooled["tilt"]["per_seed"] == approx([0, 0.5**0.5, 0.5**0.5], abs=0.1)


def test_noise_stays_positive_and_counts_the_seeds_without_a_signal():
    rng = np.random.default_rng(0)
    clear, silent = made_up(rng, 20, size=5), made_up(rng, 0, size=5)
    both = noise([clear, silent])
    assert 0 < both["low"] < both["mean"] < both["high"]
    assert both["mean"] > 10 * noise([clear])["mean"]
    assert judge([silent], 1000)["verdict"] == "no signal"


def test_a_methods_findings_do_not_depend_on_the_others():
    settings = small_settings(**LADDER)
    _, few = audited(settings, ["baseline", "gae"], 200)
    _, many = audited(
        settings, ["baseline", "state-only", f"{script.__name__}:TimeAwareValue", "gae"], 200
    )
    assert few == {name: many[name] for name in few}


def test_the_unseen_bias_is_an_upper_bound():
    rng = np.random.default_rng(0)
    bounds = [unseen(made_up(rng, signal=20, bias=2, size=300)) for _ in range(50)]
    assert sum(bound >= 2 / 20 for bound in bounds) >= 48  # an estimate would lie below it as often
