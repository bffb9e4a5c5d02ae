"""Trained policies, played by hand in Gymnasium."""

from dataclasses import dataclass, field
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from pytest import approx

from reinforce_lab import figures, load_results
from reinforce_lab.errors import BadInput
from reinforce_with_baseline import agent, evaluate, export, networks, train

from helpers import small_settings, toy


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


class Swap(gym.Wrapper):
    def step(self, action):
        return self.env.step(1 - action)


class Peek(gym.ObservationWrapper):
    def observation(self, observation):
        return np.float32(self.unwrapped.state) * 2


def wrapped_in(script, *wrappers):
    make = script.make_env

    def make_env(*given):
        env = make(*given)
        for wrapper in wrappers:
            env = wrapper(env)
        return env

    script.make_env = make_env


@pytest.mark.parametrize("wrapper", [Swap, Peek])
def test_what_an_agent_cannot_apply_it_refuses(script, wrapper):
    wrapped_in(script, wrapper)
    run = train(small_settings(), "vanilla", 0)
    with pytest.raises(BadInput, match=wrapper.__name__):
        agent(run)
    with pytest.raises(BadInput, match=wrapper.__name__):
        export(run, "policy.pt2")
    assert not Path("policy.pt2").exists()


def exported(run, env):
    """As a function of the environment's own observation."""
    export(run, "policy.pt2")
    module = torch.export.load("policy.pt2").module()

    def act(observation):
        flat = torch.tensor(gym.spaces.flatten(env.observation_space, observation)).float()
        (action,) = module(flat[None]).numpy()  # which fails if it requires grad
        assert module(flat.expand(7, -1)).shape == (7, *env.action_space.shape)
        return action

    return act


@pytest.mark.parametrize("name", ["Pair", "Switches", "Nested", "Bandit", "Aim"])
def test_an_exported_policy_takes_the_environments_own_greedy_actions(name):
    run = train(toy(name, episodes=60, lr=0.02, probe_episodes=0), "baseline", 0)
    env = gym.make(f"{name}-v0", disable_env_checker=True)
    assert mean_return(env, exported(run, env)) == approx(mean_return(env, agent(run)), abs=1e-4)


def test_export_prints_the_columns_as_gymnasium_flattens_them(capsys):
    export(train(small_settings(env="Blackjack-v1"), "vanilla", 0), "policy.pt2")
    assert capsys.readouterr().out.splitlines() == [
        "Wrote policy.pt2. Its input is float32, of shape [N, 45]:",
        "  columns 0 to 31: observation[0], one-hot",
        "  columns 32 to 42: observation[1], one-hot",
        "  columns 43 to 44: observation[2], one-hot",
    ]
    space = gym.make("Blackjack-v1").observation_space
    assert gym.spaces.flatten(space, (0, 0, 0)).nonzero()[0].tolist() == [0, 32, 43]


def test_an_exported_policy_includes_its_wrappers(script):
    def rescale(env):
        return gym.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))

    wrapped_in(script, gym.wrappers.NormalizeObservation, rescale)
    kwargs = {"readings": (283.0, 303.0), "low": 5, "high": 35}
    run = train(toy("Dial", episodes=300, hidden=32, lr=0.005, env_kwargs=kwargs), "baseline", 0)
    env = gym.make("Dial-v0", **kwargs)
    assert mean_return(env, exported(run, env)) > 4.5  # one setting earns 4


def test_export_refuses_a_wrapper_that_only_an_agent_can_apply(script):
    wrapped_in(script, lambda env: gym.wrappers.TransformObservation(env, np.sin, None))
    run = train(small_settings(), "vanilla", 0)
    assert agent(run)(np.zeros(4)) in (0, 1)
    with pytest.raises(BadInput, match="cannot include the wrapper TransformObservation"):
        export(run, "policy.pt2")


def test_export_refuses_readings_that_float32_would_blur():
    run = train(toy("Blind", episodes=200, lr=0.02, env_kwargs={"origin": 1.7e9}), "baseline", 0)
    with pytest.raises(BadInput, match="would not act as `agent` does"):
        export(run, "policy.pt2")


def test_a_run_in_memory_keeps_the_objects_of_its_settings():
    kwargs = {"stakes": np.ones(2), "bonus": lambda: 1}
    runs = [
        train(toy("Stakes", episodes=200, hidden=64, env_kwargs=kwargs), "baseline", x)
        for x in (0, 1)
    ]
    assert evaluate(runs[0], greedy=True).mean() == 5 * (2 + 1)
    assert "2 seeds" in figures.returns(runs).get_suptitle()


def test_a_run_file_holds_an_array_and_says_when_it_lacks_a_function(script, experiment):
    kwargs = {"stakes": np.ones(2, np.int16), "bonus": lambda: 1}

    @dataclass
    class Settings(script.Settings):
        env_kwargs: dict[str, object] = field(default_factory=lambda: kwargs)

    script.Settings = Settings
    flags = "--env toy_envs:Stakes-v0 --eval-episodes 2 --resume"
    assert experiment(flags).returncode == 0
    assert "Reusing 4 of 4" in experiment(flags).stderr
    run = load_results("output").runs["baseline"][0]
    assert run.settings["env_kwargs"]["stakes"].dtype == np.int16
    with pytest.raises(BadInput, match=r"could not hold .*lambda.*\['env_kwargs'\]\['bonus'\]"):
        evaluate(run)
    run.settings["env_kwargs"]["bonus"] = kwargs["bonus"]
    assert set(evaluate(run) % 3) == {0}


def test_all_policies_are_evaluated_on_the_same_starts():
    runs = [train(toy("Draw", lr=0.05), method, 0) for method in ("vanilla", "baseline")]
    sampled, greedy = evaluate(runs[0], 20), evaluate(runs[1], 20, greedy=True)
    assert sampled.tolist() == greedy.tolist()
    assert len(set(sampled)) > 15


def test_a_method_may_be_given_as_a_class(script):
    class Mine(script.ConstantBaseline):
        pass

    run = train(small_settings(), Mine, 0)
    assert (run.method, type(networks(run)[1])) == ("Mine", Mine)
    assert (
        run.curves["loss"].tolist()
        == train(small_settings(), "constant", 0).curves["loss"].tolist()
    )
    assert train(small_settings(), script.Baseline, 0).method == "vanilla"
