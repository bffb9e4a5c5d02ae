"""The instrument, against gradients that are known exactly."""

from functools import cache

import numpy as np
import pytest
import torch
from pytest import approx

import reinforce_with_baseline as script
from benchmarks.exact_tasks import ladder_gradient
from reinforce_lab.measure.audit import audit_seed, judge, verdict
from reinforce_lab.report.summary import Audit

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


@cache
def on_the_ladder():
    names = ["baseline", "vanilla", "leave-one-out", f"{__name__}:Tenth", f"{__name__}:Myopic"]
    settings = small_settings(**LADDER, scaling="none", value_lr=0.03)
    findings, _ = audit_seed(script.algorithm(), settings, names, 0, 6000)
    policy, _ = script.networks(script.train(settings, "baseline", 0))
    return (
        dict(zip([name.split(":")[-1] for name in names], findings, strict=True)),
        policy,
        settings,
    )


@pytest.mark.parametrize("method", ["baseline", "leave-one-out"])
def test_a_learned_baseline_and_leave_one_out_show_no_bias_and_less_noise(method):
    findings, *_ = on_the_ladder()
    found = findings[method]
    assert verdict([found]) == "no bias found"
    assert abs(found.scale - 1) < found.unseen < 0.25
    assert found.noise < 0.8 * findings["vanilla"].noise


def test_a_tenth_of_vanilla_is_rescaled_with_vanillas_noise():
    findings, *_ = on_the_ladder()
    found = findings["Tenth"]
    assert verdict([found]) == "rescaled"
    assert (found.scale, found.squared_tilt) == approx((0.1, 0), abs=1e-6)
    assert found.noise == approx(findings["vanilla"].noise, rel=1e-4)


def test_scale_and_tilt_match_dynamic_programming():
    findings, policy, _ = on_the_ladder()
    found, g, m = findings["Myopic"], ladder_gradient(policy), ladder_gradient(policy, myopic=True)
    scale = m @ g / (g @ g)
    assert verdict([found]) == "biased"
    assert found.scale == approx(scale, abs=1.5 * found.half_widths[0])
    tilt = np.linalg.norm(m - scale * g) / np.linalg.norm(m)
    assert found.squared_tilt == approx(tilt**2, abs=1.5 * found.half_widths[1])
    assert max(found.half_widths[:2]) < 0.15


def test_noise_is_an_episodes_variance_over_the_exact_gradients_square():
    findings, policy, settings = on_the_ladder()
    g, played = ladder_gradient(policy), Player(settings, seed=1)
    played.policy.load_state_dict(policy.state_dict())
    gradients = [
        gradient_by_hand(policy, e, summed_returns(e.rewards, 1)) for e in played.play(3000)
    ]
    assert findings["vanilla"].noise == approx(trace_of_covariance(gradients) / (g @ g), rel=0.3)


def test_the_reference_is_summed_even_where_the_methods_are_not():
    settings = small_settings(**LADDER, loss_reduction="mean")
    (found,), _ = audit_seed(script.algorithm(), settings, ["vanilla"], 0, 2000)
    assert found.scale < 0.5


def made_up(rng, signal, bias=0):
    """In 3,000 dimensions, with far more noise in each block than there is signal."""
    g, m = rng.normal(size=(2, 32, 3000))
    g[:, 0] += signal
    m[:, :2] += [signal, bias]
    return judge(g, m, 1)


def test_noise_in_many_dimensions_does_not_pass_for_bias():
    rng = np.random.default_rng(0)
    findings = [made_up(rng, 10) for _ in range(40)]
    assert [verdict([each]) for each in findings].count("no bias found") >= 38
    pooled = Audit({"m": findings}, {}).summary("m")
    assert (pooled["verdict"], pooled["tilt"]["low"]) == ("no bias found", 0)
    assert pooled["scale"]["mean"] == approx(1, abs=0.02)
    tilted = made_up(rng, 10, bias=10)
    assert (verdict([tilted]), tilted.squared_tilt) == ("biased", approx(0.5, abs=0.1))


def test_without_a_gradient_there_is_no_signal():
    found = Audit({"m": [made_up(np.random.default_rng(0), 0)]}, {}).summary("m")
    assert (found["verdict"], found["scale"]["mean"]) == ("no signal", None)


def test_onlookers_do_not_steer_nor_depend_on_each_other():
    settings = small_settings(**LADDER)
    few, _ = audit_seed(script.algorithm(), settings, ["baseline", "gae"], 0, 800)
    many, _ = audit_seed(script.algorithm(), settings, ["baseline", "state-only", "gae"], 0, 800)
    assert few == [many[0], many[2]]


def test_the_verdict_reads_every_seed_and_the_interval_is_95_percent():
    rng = np.random.default_rng(1)
    assert verdict([made_up(rng, 10, bias) for bias in (0, 10, 10)]) == "biased"
    findings = [made_up(rng, 10) for _ in range(100)]
    assert sum(abs(each.scale - 1) < each.half_widths[0] for each in findings) >= 91
