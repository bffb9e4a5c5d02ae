"""examples/minimal.py is the same method as the script."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from pytest import approx

from examples import minimal
from reinforce_lab import Episode
from reinforce_with_baseline import METHODS, Settings, batch_loss

from helpers import Player


@pytest.mark.parametrize("method", ["vanilla", "state-only"])
def test_its_loss_and_gradient_are_the_scripts_on_the_same_episode(method):
    torch.manual_seed(0)
    settings = Settings(scaling="none")
    player = Player(settings)
    policy, baseline = player.policy, METHODS[method](player.task, settings)
    env = gym.make("CartPole-v1")
    env.reset(seed=0)
    states, actions, rewards = minimal.play_episode(env, policy.net)

    weights = minimal.discounted_returns(rewards) - baseline(states).detach()
    loss = minimal.policy_loss(policy.net, states, actions, weights)
    expected = batch_loss(policy, baseline, [Episode(states, actions, rewards)], settings).loss
    assert loss.item() == approx(expected.item(), rel=1e-6)
    assert torch.allclose(minimal.gradient(policy, loss), minimal.gradient(policy, expected))


def test_without_a_baseline_both_gradients_are_the_same_and_with_one_they_are_not():
    for with_baseline in False, True:
        _, gradients, without = minimal.train(with_baseline, episodes=3, seed=0)
        assert gradients.equal(without) != with_baseline


def test_its_variance_by_hand():
    gradients = torch.zeros(minimal.BLOCK, 2)
    gradients[0] = torch.tensor([3.0, 4])
    assert minimal.variances(gradients) == [approx(25 / minimal.BLOCK)]


def test_it_runs_with_nothing_of_ours():
    text = Path(minimal.__file__).read_text("utf-8")
    Path("short.py").write_text(text.replace("EPISODES = 300", "EPISODES = 25"), "utf-8")
    subprocess.run([sys.executable, "-I", "short.py"], check=True)
    assert Path("minimal.png").read_bytes().startswith(b"\x89PNG")
    assert "reinforce_" not in text
