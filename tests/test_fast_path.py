from reinforce_lab import compiled
from reinforce_lab.softmax import Softmax

import gymnasium as gym
import numpy as np
import pytest
import torch
from pytest import approx

from conftest import edited_script, rollouts_for, small_settings


@pytest.mark.parametrize("edge", [0, 2], ids=["track", "angle"])
@pytest.mark.parametrize("side", [-1, 1])
def test_a_step_matches_gymnasium_on_both_sides_of_each_failure_edge(edge, side):
    rng, env, outcomes = np.random.default_rng(0), gym.make("CartPole-v1").unwrapped, set()
    for _ in range(300):
        state, action = rng.uniform(-1, 1, 4) * [2, 2, 0.1, 2], int(rng.integers(2))
        state[edge] = side * (2.4 if edge == 0 else 0.2094) + rng.uniform(-0.03, 0.03)
        env.reset()
        env.state = state.copy()
        terminated = env.step(action)[2]
        assert compiled.cartpole_step(state, action) == terminated
        assert state == approx(env.state, abs=1e-12)
        outcomes.add(terminated)
    assert outcomes == {True, False}


@pytest.mark.parametrize("limit", [1, 15, 500])
def test_both_paths_play_the_same_episodes_to_the_last_reward(limit):
    fast, general = (
        rollouts_for(small_settings(max_episode_steps=limit, rollout=path))
        for path in ("auto", "gymnasium")
    )
    assert fast.compiled and not general.compiled
    fast.env.step = None  # the fast path must not need it
    lengths = set()
    for _ in range(30):
        ours, theirs = fast.play(), general.play()
        assert ours.rewards == theirs.rewards
        assert ours.actions.equal(theirs.actions)
        assert ours.states.numpy() == approx(theirs.states.numpy(), abs=1e-6)
        lengths.add(len(ours.rewards))
    assert (limit in lengths) == (limit < 500)


def test_a_balancing_policy_is_stopped_at_500_steps():
    rollouts = rollouts_for(small_settings(hidden=2))
    gains = 1e4 * torch.tensor([0.1, 0.5, 10, 2])
    weights = torch.stack([-gains, gains]), torch.eye(2), torch.eye(2)
    with torch.no_grad():  # in place, as an optimiser would: the kernel must see it
        for layer, weight in zip(rollouts.policy.net[::2], weights, strict=True):
            layer.weight.copy_(weight)
            layer.bias.zero_()
    assert rollouts.play().rewards == rollouts.play_in_gymnasium().rewards == [1] * 500


@pytest.mark.parametrize("hidden", [1, 37, 128])
def test_the_compiled_network_matches_torch(hidden):
    policy = rollouts_for(small_settings(hidden=hidden)).policy
    weights = tuple(each.detach().numpy() for each in policy.parameters())
    for state in torch.randn(10, 4):
        expected = policy.net(state).detach().numpy()
        assert compiled.network(weights, state.numpy()) == approx(expected, abs=1e-5)


def test_each_action_gets_its_share_of_the_draws():
    logits = np.log(np.float32([0.2, 0.5, 0.3])) + 200
    chosen = [compiled.choose(logits, (draw + 0.5) / 100) for draw in range(100)]
    assert chosen == [0] * 20 + [1] * 50 + [2] * 30


def test_softmax_is_torchs_categorical():
    logits, actions = torch.randn(5, 3), torch.tensor([0, 2, 1, 1, 0])
    ours, theirs = Softmax(logits), torch.distributions.Categorical(logits=logits)
    for value in actions, torch.tensor(1):
        torch.testing.assert_close(ours.log_prob(value), theirs.log_prob(value))
    torch.testing.assert_close((ours.entropy(), ours.mode), (theirs.entropy(), theirs.mode))
    assert ours.sample().shape == (5,)


def test_an_episodes_draws_do_not_depend_on_how_long_the_earlier_ones_lasted():
    short, long = (
        rollouts_for(small_settings(max_episode_steps=limit, rollout="gymnasium"))
        for limit in (6, 500)
    )
    for _ in range(5):
        assert short.play().actions.equal(long.play().actions[:6])


MAKE = "environments.make(settings.env, settings.max_episode_steps, seed, render)"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("nn.ReLU()", "nn.Tanh()"),
        ("nn.ReLU()", "nn.ReLU6()"),
        ("nn.Linear(hidden, outputs),", "nn.Linear(hidden, outputs), nn.Tanh(),"),
        ("nn.Linear(hidden, hidden)", "nn.Linear(hidden, hidden, bias=False)"),
        ("Softmax(self.net(states))", "Softmax(self.net(states) / 2)"),
        ("Softmax(self.net(states))", "Softmax(self.net(states.clamp(-3, 3)))"),
        (MAKE, f"gym.wrappers.ClipReward({MAKE}, 0, 0.5)"),
    ],
)
def test_an_edit_to_the_script_takes_the_gymnasium_path_and_says_so(old, new, monkeypatch, capsys):
    monkeypatch.delattr(compiled, "cartpole_episode")
    if old != MAKE:
        monkeypatch.delattr(compiled, "network")
    run = edited_script(old, new).train(small_settings(episodes=2), "baseline", 0)
    assert capsys.readouterr().err.count("taking the Gymnasium path") == 1
    assert run.curves["return"] == approx(run.curves["steps"] * (0.5 if old == MAKE else 1))


def test_changed_physics_take_the_gymnasium_path():
    script = edited_script(f"return {MAKE}", f"e = {MAKE}; e.unwrapped.gravity = 1.6; return e")
    assert not rollouts_for(small_settings(), script=script).compiled


def test_physics_that_change_in_mid_run_take_effect():
    rollouts = rollouts_for(small_settings())
    assert len(rollouts.play().rewards) > 1
    rollouts.env.unwrapped.x_threshold = 0
    assert len(rollouts.play().rewards) == 1


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_a_policy_played_through_torch_draws_the_same_actions(env):
    settings = small_settings(env=env, max_episode_steps=20)
    same_maths = edited_script("self.net(states)", "self.net(states * 1)")
    stock, edited = rollouts_for(settings), rollouts_for(settings, script=same_maths)
    assert stock.layers and not edited.layers
    assert edited.play().actions.numpy() == approx(stock.play().actions.numpy(), abs=1e-4)
