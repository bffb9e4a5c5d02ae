"""The instrument, against gradients that are known exactly."""

from functools import cache

import numpy as np
import pytest
import torch
from pytest import approx

import reinforce_with_baseline as script
from benchmarks.ladder import Ladder, ladder_gradient
from reinforce_lab.measure.audit import audit_seed, lowest_point
from reinforce_lab.measure.bounds import length
from reinforce_lab.measure.tally import finding
from reinforce_lab.measure.verdicts import judge, noise, unseen
from reinforce_lab.report.numbers import with_interval

from by_hand import gradient_by_hand, summed_returns, trace_of_covariance
from helpers import Player, small_settings, toy

LADDER = {
    "env": "benchmarks.ladder:Ladder-v0",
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
    env = "ShortCorridor-v0"
    settings = small_settings(env=env, gamma=1, episodes=1, lr=1e-30, batch_episodes=4)
    found, _ = audited(settings, ["vanilla"], 16_000)
    for b in 0, -10, -20:  # the coin has two weights, each with this variance
        assert found.parabola(b) / 2 == approx(733 + 74 * b + 3 * b**2, rel=0.25)
    assert lowest_point(found.parabola) == approx(-37 / 3, rel=0.15)
    assert found.limits["best_constant"].variance / 2 == approx(276.67, rel=0.2)
    plain, centred = (found.along_the_gradient[name] for name in ("no baseline", "fitted value"))
    assert centred.var() < 0.8 * plain.var()
    for along in plain, centred:  # the gradient is +2 for one weight, and −2 for the other
        assert along.mean() == approx(8**0.5, abs=3.5 * along.std() / len(along) ** 0.5)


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
    alarms = ("biased", "rescaled", "not the gradient")
    assert sum(each["verdict"] in alarms for each in entries) <= 5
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


def test_noise_stays_positive_and_a_seed_without_a_signal_gives_only_a_bound():
    rng = np.random.default_rng(0)
    clear, faint, silent = (made_up(rng, signal, size=5) for signal in (20, 2, 0))
    both = noise([clear, faint])
    assert 0 < both["low"] < both["mean"] < both["high"]
    bound = noise([clear, silent])
    assert bound["mean"] is bound["high"] is None
    assert bound["low"] > 10 * noise([clear])["mean"]
    assert with_interval(bound).startswith("≥ ")
    assert judge([silent], 1000)["verdict"] == "no signal"


def scaled(rng, scale, sideways_noise=0.0):
    g, m = rng.normal(scale=0.01, size=(2, 32, 50))
    g[:, 0] += 1
    m[:, 0] += scale
    m[:, 1:] += rng.normal(scale=sideways_noise, size=(32, 49))
    return finding(g, m, 1)


@pytest.mark.parametrize(
    ("scales", "verdict"),
    [([1] * 7 + [-1] * 3, "biased"), ([0.5, 1.5], "rescaled"), ([1] * 10, "no bias found")],
)
def test_a_mean_scale_does_not_hide_seeds_that_disagree(scales, verdict):
    rng = np.random.default_rng(0)
    found = judge([scaled(rng, scale) for scale in scales], 1000)
    assert (found["verdict"], found["episodes_to_settle"]) == (verdict, None)


def test_a_scale_that_misses_1_is_not_the_gradient_even_while_the_tilt_is_open():
    found = judge([scaled(np.random.default_rng(0), 0.7, sideways_noise=0.4)], 1000)
    assert (found["tilt"]["low"], found["verdict"]) == (0, "not the gradient")


def test_a_seed_that_is_left_out_is_doubt():
    rng = np.random.default_rng(0)
    assert judge([scaled(rng, 1)] * 3 + [made_up(rng, 0)], 1000)["verdict"] == "inconclusive"


class Clamped(script.Baseline):
    def advantages(self, batch, returns, values):
        return [each.clamp(-1, 1) for each in returns]


def test_clamping_a_rare_jackpot_is_never_cleared():
    settings, name = toy("Jackpot", gamma=1, episodes=8, batch_episodes=8), f"{__name__}:Clamped"
    seeds = [
        audit_seed(script.algorithm(), settings, [name], 400, x, lambda *_: None) for x in range(5)
    ]
    findings = [seed.methods[name] for seed in seeds]
    assert "no bias found" in {judge([each], 400)["verdict"] for each in findings}  # saw no jackpot
    assert judge(findings, 400)["verdict"] not in ("no bias found", "rescaled")


def test_the_reference_is_exact_where_the_actions_decide_the_size_of_a_batch():
    settings = small_settings(**LADDER | {"batch_episodes": 1, "batch_steps": 4, "episodes": 1})
    found, entries = audited(settings, ["vanilla"], 6000)
    policy, _ = script.networks(script.train(settings, "vanilla", 0))
    exact = np.linalg.norm(ladder_gradient(policy))
    reference = length(found.methods["vanilla"].gg)
    assert reference.low < exact < reference.high < 1.3 * exact
    assert entries["vanilla"]["verdict"] != "no bias found"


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
