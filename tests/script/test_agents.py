"""Trained policies, played by hand in Gymnasium."""

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

from reinforce_lab.errors import BadInput
from reinforce_with_baseline import agent, evaluate, train

from helpers import toy


def mean_return(env, act, episodes=40):
    total = 0
    for seed in range(episodes):
        (seen, _), over = env.reset(seed=seed), False
        while not over:
            action = act(seen)
            assert env.action_space.contains(action)
            seen, reward, terminated, truncated, _ = env.step(action)
            total, over = total + reward, terminated or truncated
    return total / episodes


@pytest.mark.parametrize("name", ["Cue", "Dial", "Pair", "Switches", "Pixels", "Nested", "Bandit"])
def test_an_agent_earns_what_the_evaluation_says(name):
    run = train(toy(name, episodes=150, hidden=32, lr=0.005, probe_episodes=0), "baseline", 0)
    env, greedy = gym.make(f"{name}-v0", disable_env_checker=True), evaluate(run, greedy=True)
    assert mean_return(env, agent(run)) == approx(greedy.mean(), abs=0.1)
    assert mean_return(env, agent(run, greedy=False)) == approx(evaluate(run).mean(), abs=0.3)
    assert greedy.shape == (100,)
    assert greedy.mean() > run.curves["return"][:10].mean()


def test_an_agent_takes_raw_observations_through_the_runs_wrappers(script):
    make, kwargs = script.make_env, {"readings": (283.0, 303.0), "low": 5, "high": 35}

    def make_env(*given):
        env = gym.wrappers.NormalizeObservation(make(*given))
        return gym.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))

    script.make_env = make_env
    run = train(toy("Dial", episodes=300, hidden=32, lr=0.005, env_kwargs=kwargs), "baseline", 0)
    assert mean_return(gym.make("Dial-v0", **kwargs), agent(run)) > 4.5  # one setting earns 4

    script.make_env = lambda *given: gym.wrappers.FrameStackObservation(make(*given), 2)
    with pytest.raises(BadInput, match="FrameStackObservation"):
        agent(train(toy("Cue"), "vanilla", 0))
