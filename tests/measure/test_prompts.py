"""The audit of each estimator on the prompt task, against values found by enumeration."""

from collections import defaultdict
from itertools import product

import numpy as np
import pytest
import torch
from pytest import approx

from benchmarks import exact_noise
from reinforce_lab.measure.audit import audit_seed
from reinforce_lab.measure.verdicts import judge
from reinforce_with_baseline import algorithm, audit, networks, train

from helpers import small_settings

G = 4
METHODS = ["rloo", "dr-grpo", "grpo", "whole-return"]
ENDED = [(*tokens, 0) for count in range(5) for tokens in product((1, 2), repeat=count)]
ANSWERS = ENDED + list(product((1, 2), repeat=5))


def weight(method, reward, others_right):
    """Of an answer, given how many of the group's others are right."""
    mean = (reward + others_right) / G
    sd = (mean * (1 - mean) * G / (G - 1)) ** 0.5
    return {
        "whole-return": reward,
        "rloo": reward - others_right / (G - 1),
        "dr-grpo": reward - mean,
        "grpo": (reward - mean) / sd if sd else 0,
    }[method]


def log_chance(policy, prompt, answer):
    states = torch.zeros(len(answer), 3 + 11 + 6)
    for count in range(len(answer)):
        states[count, [prompt, 3 + sum(answer[:count]), 14 + count]] = 1
    return policy(states).log_prob(torch.tensor(answer)).sum()


def exact_gradient(policy, method, reduction):
    """The expectation for a batch of one group."""
    total = 0
    for prompt, target in enumerate((2, 4, 6)):
        logs = [log_chance(policy, prompt, answer) for answer in ANSWERS]
        chances = [each.exp().item() for each in logs]
        rewards = [int(answer[-1] == 0 and sum(answer) == target) for answer in ANSWERS]
        assert sum(chances) == approx(1)
        others = {(0, 0): 1.0}  # the chance of so many right answers, and so many tokens
        for _ in range(G - 1):
            before, others = others, defaultdict(float)
            for (right, tokens), chance in before.items():
                for answer, its_chance, reward in zip(ANSWERS, chances, rewards, strict=True):
                    others[right + reward, tokens + len(answer)] += chance * its_chance
        for answer, log, chance, reward in zip(ANSWERS, logs, chances, rewards, strict=True):
            expected = 0
            for (right, tokens), their_chance in others.items():
                divisors = {"sum": 1, "mean": len(answer), "batch-mean": (len(answer) + tokens) / G}
                expected += their_chance * weight(method, reward, right) / divisors[reduction]
            total = total + chance * expected * log / 3
    return np.concatenate(torch.autograd.grad(total, list(policy.parameters())), axis=None)


def audited(reduction):
    settings = small_settings(
        env="AddUp-v0", gamma=1, episodes=400, group_size=G, lr=0.01, loss_reduction=reduction
    )
    methods = METHODS if reduction == "sum" else ["rloo"]
    found = audit_seed(algorithm(), settings, methods, 8000, 0, lambda *_: None)
    policy, _ = networks(train(settings, "rloo", 0))
    return policy, {name: judge([each], 8000) for name, each in found.methods.items()}


@pytest.mark.parametrize("reduction", ["sum", "mean", "batch-mean"])
def test_scale_and_tilt_are_those_of_the_enumeration(reduction):
    policy, judgements = audited(reduction)
    g = exact_gradient(policy, "whole-return", "sum")
    for method, found in judgements.items():
        m = exact_gradient(policy, method, reduction)
        scale = m @ g / (g @ g)
        tilt = np.linalg.norm(m - scale * g) / np.linalg.norm(m)
        assert found["scale"]["low"] <= round(scale, 4) <= found["scale"]["high"]
        assert found["tilt"]["low"] <= round(tilt, 4) <= found["tilt"]["high"]
        assert found["scale"]["high"] < 1.3 * found["scale"]["low"]
        if reduction == "sum" and method != "grpo":
            assert (scale, tilt) == approx((3 / 4 if method == "dr-grpo" else 1, 0), abs=1e-4)


def test_the_audits_noise_and_return_are_those_of_the_enumeration():
    settings = small_settings(
        env="AddUp-v0", gamma=1, episodes=1600, group_size=exact_noise.GROUP, lr=0.01
    )
    found = audit(settings, ["rloo", "grpo"], 8000)
    policy, _ = networks(train(settings, "rloo", 0))
    outcomes = exact_noise.every_outcome(policy)
    exact = exact_noise.noises(outcomes)
    for method in "rloo", "grpo":
        noise = found.methods[method]["noise"]
        assert noise["low"] <= exact[method] <= noise["high"] < 2 * noise["low"]
    success = sum(each.chance * each.reward for each in outcomes)
    assert found.policy_return["mean"] == approx(success, abs=0.03)
