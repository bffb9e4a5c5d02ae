from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from pytest import approx

from reinforce_lab.errors import RunFailed
from reinforce_lab.measure.true_values import with_true_values
from reinforce_lab.measure.variance import WindowVariance
from reinforce_with_baseline import networks, train

from by_hand import gradient_by_hand, summed_returns, trace_of_covariance
from helpers import small_settings, toy


@pytest.mark.parametrize("window", [2, 7, 100])
@pytest.mark.parametrize("shrink", [1, 0.5])
def test_window_variance_matches_numpy_even_as_the_vectors_vanish(window, shrink):
    noise = np.random.default_rng(0).normal(3, 1, (60, 37))
    vectors = (noise * 1e4 * shrink ** np.arange(60)[:, None]).astype(np.float32)
    variance = WindowVariance(window)
    variance.add(vectors[0])
    assert variance.value == 0
    for count in range(2, 61):
        expected = trace_of_covariance(vectors[:count][-window:])
        variance.add(vectors[count - 1])
        assert variance.value == approx(expected, rel=1e-6, abs=0)


def variance_of(vectors):
    variance = WindowVariance(len(vectors))
    for vector in vectors:
        variance.add(vector)
    return variance.value


def test_running_variance_matches_numpy():
    vectors = np.random.default_rng(0).normal(1e2, 1, (20, 9)).astype(np.float32)
    assert variance_of(vectors) == approx(trace_of_covariance(vectors))
    assert variance_of([vectors[0]] * 7) == 0


def test_a_run_records_the_variance_of_its_gradients_from_before_any_clipping(script):
    gradients = []

    def update(policy, optimizer, baseline, batch, settings):
        gradients.append(gradient_by_hand(policy, batch[0], summed_returns(batch[0].rewards, 0.99)))
        estimate = script.batch_loss(policy, baseline, batch, settings)
        optimizer.zero_grad()
        estimate.loss.backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 0.001)
        optimizer.step()
        return estimate

    script.update = update
    curves = train(small_settings(episodes=6, window=3), "vanilla", 0).curves
    for name, series in ("grad_variance", gradients), ("loss_variance", curves["loss"]):
        expected = [trace_of_covariance(series[:count][-3:]) for count in range(2, 7)]
        assert curves[name] == approx(expected, rel=1e-4)
    first_returns = summed_returns([1] * curves["steps"][0], 0.99)
    assert curves["advantage_mean"][0] == approx(first_returns.mean())
    assert curves["advantage_std"][0] == approx(first_returns.std())


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ("constant", {}),
        ("baseline", {"loss_reduction": "mean"}),
        ("leave-one-out", {"batch_episodes": 2}),
    ],
)
def test_the_probe_compares_the_gradients_of_the_training_episodes(script, method, changes):
    settings = small_settings(episodes=14, probe_episodes=3, window=4, lr=0.01, **changes)
    trained, without, update = [], [], script.update

    def by_hand(policy, batch, weights):
        divisors = [len(x.rewards) if "loss_reduction" in changes else 1 for x in batch]
        steps = zip(batch, weights, divisors, strict=True)
        return np.mean([gradient_by_hand(policy, x, w) / n for x, w, n in steps], axis=0)

    def watched(policy, optimizer, baseline, batch, settings):
        weights = script.batch_loss(policy, baseline, batch, settings).advantages
        trained.append(by_hand(policy, batch, [each.numpy() for each in weights]))
        without.append(by_hand(policy, batch, [summed_returns(x.rewards, 0.99) for x in batch]))
        return update(policy, optimizer, baseline, batch, settings)

    script.update = watched
    run = train(settings, method, 0)
    expected = [trace_of_covariance(without[:count][-4:]) for count in range(2, len(without) + 1)]
    assert run.curves["grad_variance_without"] == approx(expected, rel=1e-3)
    ratio = trace_of_covariance(trained[-4:]) / trace_of_covariance(without[-4:])
    assert run.probes[-1]["variance_ratio"] == approx(ratio, rel=1e-3)
    episodes = [4, 6, 10, 12, 14] if "batch_episodes" in changes else [3, 6, 9, 12, 14]
    assert [probe["episode"] for probe in run.probes] == episodes


def test_the_probe_is_on_the_level_that_training_has_reached():
    run = train(toy("Levels", episodes=200, max_episode_steps=5, probe_episodes=32), "baseline", 0)
    assert run.probes[-1]["variance_ratio"] < 0.1


def test_the_scene_is_a_fall_from_when_episodes_first_last_a_fifth_of_the_limit():
    settings = small_settings(episodes=150, lr=0.01, max_episode_steps=200)
    run = train(settings, "baseline", 0)
    steps, scene = run.curves["steps"], run.scene
    due = next(n for n in range(1, 151) if steps[max(n - 20, 0) : n].sum() >= 800)
    assert due - 20 < scene["episode"] <= scene["after"] == due
    index = scene["episode"] - 1
    assert scene["returns"].numpy() == approx(summed_returns([1] * steps[index], 0.99))
    assert steps[index] > np.median(steps[due - 20 : due])
    _, critic = networks(train(replace(settings, episodes=due), "baseline", 0))
    assert scene["map_values"].equal(critic.value_at(scene["map_states"], 20))
    at_step_20 = scene["map_states"][:, 2] == scene["angle"][20]
    assert scene["values"][20].item() == approx(scene["map_values"][at_step_20].item(), 1e-4)
    assert scene["advantages"].equal(scene["returns"] - scene["values"])
    assert abs(scene["angle"][-1]) > 0.15
    assert scene["angle"][-1] in scene["map_states"][:, 2]


@pytest.mark.parametrize("probe_episodes", [0, 2])
def test_advantages_that_would_broadcast_are_refused(script, probe_episodes):
    class Column(script.Baseline):
        def forward(self, states):
            return torch.zeros(len(states), 1)

    script.METHODS["column"] = Column
    with pytest.raises(RunFailed, match="one number a step"):
        train(small_settings(probe_episodes=probe_episodes), "column", 0)


def test_the_scenes_true_values_are_those_of_gymnasiums_own_rollouts():
    settings = small_settings(episodes=60, lr=0.01, max_episode_steps=200)
    run = train(settings, "baseline", 0)
    assert "truth" not in run.scene  # training does no work for the figure
    scene = with_true_values(run)
    policy, _ = networks(train(replace(settings, episodes=scene["after"]), "baseline", 0))
    env, returns = gym.make("CartPole-v1", max_episode_steps=180), []
    torch.manual_seed(0)
    for state in scene["map_states"][::3]:
        env.reset()
        env.unwrapped.state, steps, over = state.double().numpy(), 0, False
        while not over:
            state, _, fell, timed_out, _ = env.step(policy(state).sample().item())
            steps, over = steps + 1, fell or timed_out
        returns.append((1 - 0.99**steps) / 0.01)
    gaps = scene["map_truth"][::3].numpy() - returns
    assert abs(gaps.mean()) < 3.5 * gaps.std() / len(gaps) ** 0.5
    assert np.corrcoef(scene["map_truth"][::3], returns)[0, 1] > 0.3


def test_the_scene_shows_the_methods_own_advantages():
    scene = train(small_settings(gae_lambda=0), "gae", 0).scene
    following = np.append(scene["values"][1:], 0)
    assert scene["advantages"].numpy() == approx(
        1 + 0.99 * following - scene["values"].numpy(), abs=1e-4
    )


def test_a_policy_that_was_edited_since_gives_no_true_values(script):
    run = train(small_settings(episodes=60, lr=0.01), "baseline", 0)

    class Policy(script.Policy):
        def __init__(self, task, settings):
            super().__init__(task, settings)
            self.net[1] = torch.nn.Tanh()

    assert "truth" in with_true_values(run)
    script.Policy = Policy
    assert "truth" not in with_true_values(run)


def test_at_a_marked_step_the_action_really_was_better_or_worse(script):
    settings = script.Settings(episodes=70, probe_episodes=0)
    run = train(settings, "baseline", 1001)
    scene = with_true_values(run)
    policy, _ = networks(replace(run, policy=scene["policy"]))
    torch.manual_seed(0)

    def worth(step, action):
        poles = gym.make_vec("CartPole-v1", 500)
        poles.reset(seed=0)
        poles.unwrapped.state = scene["states"][step].double().numpy()[:, None].repeat(500, 1)
        actions, going, total = np.full(500, action), np.ones(500, bool), 0
        for later in range(min(300, 500 - step)):
            total += 0.99**later * going.mean()
            states, _, fell, _, _ = poles.step(actions)
            actions, going = policy(states).sample().numpy(), going & ~fell
        return total

    assert scene["marks"]
    for name, step in scene["marks"].items():
        sign, action = (1 if name == "rescue" else -1), int(scene["actions"][step])
        assert sign * scene["advantages"][step] > 0
        assert sign * (worth(step, action) - worth(step, 1 - action)) > 1


def test_the_value_loss_is_the_critics_mean_squared_error_before_it_learns():
    curves = train(small_settings(), "baseline", 0).curves
    assert curves["value_loss"] == approx(
        curves["advantage_mean"] ** 2 + curves["advantage_std"] ** 2
    )
    assert len(train(small_settings(), "vanilla", 0).curves["value_loss"]) == 0


@pytest.mark.parametrize("direct", [False, True])
def test_the_ratio_needs_no_second_pass_and_survives_a_loss_that_bypasses_the_policy(
    script, direct
):
    expected = train(small_settings(), "constant", 0).curves["grad_variance_without"]
    passes, forward, batch_loss = [], script.Policy.forward, script.batch_loss

    class Policy(script.Policy):
        def forward(self, states):
            passes.append(torch.is_grad_enabled() and len(states) > 1)
            return forward(self, states)

    script.Policy = Policy
    if direct:
        script.batch_loss = lambda policy, *rest: batch_loss(policy.forward, *rest)
    counts = []
    run = train(small_settings(), "constant", 0, lambda _: counts.append(sum(passes)))
    assert run.curves["grad_variance_without"].tolist() == expected.tolist()
    assert counts == ([2, 4, 6, 8] if direct else [1, 2, 3, 4])
