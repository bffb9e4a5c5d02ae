import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from pytest import approx
from torch import nn
from torch.distributions import Categorical

from reinforce_lab.play import kernel
from reinforce_lab.play.compiling import CompiledPolicy
from reinforce_lab.play.randomness import isolated
from reinforce_lab.play.sampler import NOT_COMPILED, Sampler

from helpers import Player, small_settings


@pytest.mark.parametrize("edge", [0, 2], ids=["track", "angle"])
@pytest.mark.parametrize("side", [-1, 1])
def test_a_step_matches_gymnasium_on_both_sides_of_each_failure_edge(edge, side):
    rng, outcomes = np.random.default_rng(0), set()
    quick, plain = Player(small_settings()).env.unwrapped, gym.make("CartPole-v1").unwrapped
    for _ in range(300):
        state, action = rng.uniform(-1, 1, 4) * [2, 2, 0.1, 2], int(rng.integers(2))
        state[edge] = side * (2.4 if edge == 0 else 0.2094) + rng.uniform(-0.03, 0.03)
        results, force = [], rng.uniform(5, 15)
        for env in quick, plain:
            env.reset()
            env.step(0)
            env.state, env.force_mag = state.copy(), force
            results.append(env.step(action))
        assert quick.quick
        assert results[0][1:] == results[1][1:]
        assert quick.state == approx(plain.state, abs=1e-12)
        outcomes.add(results[0][2])
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    "changes",
    [{"max_episode_steps": limit} for limit in (1, 15, 500)]
    + [{"env": "Pendulum-v1", "max_episode_steps": 150, "scaling": how} for how in ("auto", "none")]
    + [{"env": env} for env in ("FrozenLake-v1", "toy_envs:Pair-v0", "toy_envs:Switches-v0")],
    ids=str,
)
def test_all_paths_play_the_same_episodes_to_the_last_reward(changes):
    plain, *quick = (
        Player(small_settings(rollout=path, hidden=20, **changes), opinionated=True)
        for path in ("torch", "auto", "gymnasium")
    )
    count = 2 if "scaling" in changes else 20
    expected = plain.play(count)
    for player in quick:
        for ours, theirs in zip(player.play(count), expected, strict=True):
            assert ours.rewards == approx(theirs.rewards, abs=1e-2)
            assert ours.score == approx(theirs.score, 1e-3)
            assert ours.actions.numpy() == approx(theirs.actions.numpy(), abs=1e-2)
            assert ours.states.numpy() == approx(theirs.states.numpy(), abs=1e-2)
        assert player.sampler.network
    assert plain.sampler.network is None


def test_a_balancing_policy_is_stopped_at_500_steps():
    player = Player(small_settings(hidden=2, scaling="none"))
    gains = 1e4 * torch.tensor([0.1, 0.5, 10, 2])
    weights = torch.stack([-gains, gains]), torch.eye(2), torch.eye(2)
    with torch.no_grad():  # in place, as an optimiser would: the kernel must see it
        for layer, weight in zip(player.policy.net[::2], weights, strict=True):
            layer.weight.copy_(weight)
            layer.bias.zero_()
    (episode,) = player.play()
    assert (episode.rewards, player.sampler.note) == ([1] * 500, "")


@pytest.mark.parametrize("width", [3, 37])
@pytest.mark.parametrize(
    "layer",
    [
        *(kind() for kind in (nn.ReLU, nn.Tanh, nn.Sigmoid, nn.SiLU, nn.GELU, nn.Identity)),
        *(nn.ELU(0.7), nn.LeakyReLU(0.2), "LayerNorm"),
    ],
    ids=str,
)
def test_the_compiled_network_matches_torch(layer, width):
    torch.manual_seed(0)
    if layer == "LayerNorm":
        layer = nn.LayerNorm(width)
        nn.init.normal_(layer.weight), nn.init.normal_(layer.bias)
    hidden = nn.Sequential(nn.Linear(width, width, bias=False), layer)
    net = nn.Sequential(nn.Linear(4, width), layer, hidden, hidden, nn.Linear(width, 2))
    network = CompiledPolicy(lambda states: Categorical(logits=net(states), validate_args=False), 4)
    for state in torch.randn(20, 4) * torch.logspace(-1, 1.5, 20)[:, None]:
        assert network(state.numpy()) == approx(net(state).detach().numpy(), abs=2e-5)


def test_each_action_gets_its_share_of_the_draws():
    logits = np.log(np.float32([0.2, 0.5, 0.3])) + 200
    chosen = [kernel.choose(logits, (draw + 0.5) / 100) for draw in range(100)]
    assert chosen == [0] * 20 + [1] * 50 + [2] * 30


def test_an_episodes_draws_do_not_depend_on_how_long_the_earlier_ones_lasted():
    short, long = (
        Player(small_settings(max_episode_steps=limit, rollout="gymnasium")).play(5)
        for limit in (6, 500)
    )
    for cut, whole in zip(short, long, strict=True):
        assert cut.actions.equal(whole.actions[:6])


# ---- Edits: each must give the plain way's run ----


def tanh(script):
    class Policy(script.Policy):
        def __init__(self, task, settings):
            super().__init__(task, settings)
            self.net[1] = self.net[3] = nn.Tanh()

    script.Policy = Policy


def late_temperature(script):
    class Policy(script.Policy):
        def forward(self, states):
            late = self.standardize.moments[0, 0] > 200
            logits = self.net(self.standardize(states))
            return Categorical(logits=30 * logits if late else logits)

    script.Policy = Policy


def own_sampling(script):
    class Stubborn(Categorical):
        def sample(self):
            return super().sample() * 0

    class Policy(script.Policy):
        def forward(self, states):
            return Stubborn(logits=super().forward(states).logits)

    script.Policy = Policy


def edited_loop(choose=lambda policy, state: policy(state).sample(), pay=lambda reward, _: reward):
    def edit(script):
        def play_episode(env, policy):
            (state, _), steps = env.reset(), []
            while True:
                action = choose(policy, state)
                after, reward, terminated, truncated, _ = env.step(action)
                steps.append((state, action, pay(reward, after)))
                if terminated or truncated:
                    return env.episode(*zip(*steps, strict=True))
                state = after

        script.play_episode = play_episode

    return edit


def edited_env(change):
    def edit(script):
        make = script.make_env
        script.make_env = lambda *given: change(env := make(*given)) or env

    return edit


def rarely_random(policy, state):
    action = policy(state).sample()
    return 1 - action if random.random() < 0.01 else action


def edited_forward(logits_of, note=NOT_COMPILED):
    def edit(script):
        class Policy(script.Policy):
            def __init__(self, task, settings):
                super().__init__(task, settings)
                self.leak = nn.Parameter(torch.zeros(()))

            def forward(self, states):
                return Categorical(logits=logits_of(self, self.standardize(states), states))

        script.Policy = Policy

    return edit, note


def leaky(policy, inputs, _):
    hidden = policy.net[0](inputs)
    active = policy.net[1](hidden)
    return policy.net[2:](active + policy.leak * (hidden - active))


def masked(policy, inputs, states):
    return policy.net(inputs) - torch.tensor([9.0, 0]) * (states[..., 2:3] > 0.15)


def noisy(policy, state):
    state += np.float32(np.random.normal(0, 0.05, 4))
    return policy(state).sample()


def dropout(script):
    class Policy(script.Policy):
        def __init__(self, task, settings):
            super().__init__(task, settings)
            self.net.insert(2, nn.Dropout(0.1))

    script.Policy = Policy
    edited_loop(noisy)(script)


def physics(name, value):
    return edited_env(lambda env: setattr(env.unwrapped, name, value)), ""


EDITS = {
    "tanh": (tanh, ""),
    "late temperature": (late_temperature, ""),
    "own sampling": (own_sampling, NOT_COMPILED),
    "leak": edited_forward(leaky),
    "mask in rare states": edited_forward(masked),
    "slight preference": edited_forward(lambda x, s, _: x.net(s) + torch.tensor([0, 0.01]), ""),
    "temperature": edited_forward(lambda x, s, _: x.net(s) / 0.3, ""),
    "functional": edited_forward(lambda x, s, _: x.net[2:](torch.tanh(x.net[0](s))), ""),
    "skip connection": edited_forward(lambda x, s, _: x.net(s) + s[..., 2:]),
    "other gelu": edited_forward(lambda x, s, _: nn.GELU("tanh")(x.net(s))),
    "noisy weights": edited_forward(
        lambda x, s, _: x.net(s) + np.random.normal(size=2).tolist()[0] * torch.tensor([0, 1])
    ),
    "item": (edited_loop(lambda policy, state: 1 - policy(state).sample().item()), ""),
    "dropout and noise": (dropout, NOT_COMPILED),
    "noise": (edited_loop(noisy), ""),
    "greedy loop": (edited_loop(lambda policy, state: policy(state).probs.argmax()), ""),
    "rarely random": (edited_loop(rarely_random), ""),
    "blinded": (edited_loop(lambda policy, state: policy(state * 0).sample()), ""),
    "shaped": (edited_loop(pay=lambda reward, state: reward - 9 * (state[2] > 0.1)), ""),
    "moon": physics("gravity", 1.6),
    "short track": physics("x_threshold", 0.1),
    "other integrator": physics("kinematics_integrator", "semi-implicit"),
    "other rewards": physics("_sutton_barto_reward", True),
    "wrapper": (edited_env(lambda env: gym.wrappers.ClipReward(env, 0, 0.5)), ""),
}


@pytest.mark.parametrize(("edit", "note"), EDITS.values(), ids=EDITS)
def test_an_edit_gives_the_run_that_it_gives_without_substitutes(script, capsys, edit, note):
    def run(path):
        return script.train(small_settings(episodes=25, lr=0.02, rollout=path), "baseline", 0)

    unedited = run("auto")
    edit(script)
    plain, quick = run("torch"), run("auto")
    assert quick.curves["return"].tolist() == plain.curves["return"].tolist()
    assert quick.curves["loss"] == approx(plain.curves["loss"], rel=1e-4)
    assert quick.curves["loss"] != approx(unedited.curves["loss"], rel=1e-4)
    assert edit is not EDITS["leak"][0] or quick.policy["leak"] != 0
    assert (quick.note, capsys.readouterr().err.strip()) == (note, note)


@pytest.mark.parametrize("path", ["auto", "torch"])
def test_dropout_draws_a_new_mask_at_every_step(script, path):
    class Policy(script.Policy):
        def __init__(self, task, settings):
            super().__init__(task, settings)
            self.net.append(nn.Dropout(0.5))
            self.net[4].bias.data = torch.tensor([0, 50.0])  # right, or else a toss

    script.Policy = Policy
    player = Player(small_settings(rollout=path))
    batch = player.play(150)
    assert torch.cat([each.actions[:6] for each in batch]).float().mean() == approx(0.75, abs=0.05)
    twice_left = [(each.actions[:5] + each.actions[1:6] == 0).float() for each in batch]
    assert torch.cat(twice_left).mean() == approx(1 / 16, abs=0.03)


def test_later_episodes_are_checked_too():
    player = Player(small_settings())
    player.play(2)
    assert player.env.unwrapped.quick
    player.env.unwrapped.kinematics_integrator = "semi-implicit"
    player.play()
    assert not player.env.unwrapped.quick


def test_two_choices_do_not_disturb_each_other():
    player = Player(small_settings(scaling="none"))
    player.policy.net[4].weight.data *= 1e4
    player.play()
    states = torch.randn(30, 4, generator=torch.Generator().manual_seed(0))
    choices = [player.actor(state) for state in states]
    assert [each.sample() for each in choices] == player.policy(states).mode.tolist()


def test_a_patched_step_takes_effect_however_rarely_it_acts(monkeypatch):
    player, step = Player(small_settings()), CartPoleEnv.step
    player.play()
    monkeypatch.setattr(CartPoleEnv, "step", lambda env, action: step(env, action))
    player.play()
    assert not player.env.unwrapped.quick


def test_the_kernel_compiles_where_it_cannot_keep_a_cache(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert kernel.compiled(lambda x: 2 * x)(4) == 8


def test_a_rule_that_holds_only_near_the_middle_is_never_broken(script):
    def near(states):
        return (states[..., 0].abs() < 0.1) & (states[..., 2].abs() < 0.05)

    def forward(policy, states):
        logits = policy.net(policy.standardize(states))
        return Categorical(
            logits=logits + torch.stack([-30.0 * near(states), 0 * near(states)], -1)
        )

    script.Policy = type("Policy", (script.Policy,), {"forward": forward})
    batches = []
    run = script.train(small_settings(episodes=20), "vanilla", 0, lambda x: batches.extend(x.batch))
    there = torch.cat([each.actions[near(each.states)] for each in batches])
    assert (len(there) > 40, there.min(), run.note) == (True, 1, NOT_COMPILED)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "toy_envs:Pair-v0"])
@pytest.mark.parametrize("batched", [False, True])
def test_a_tutorials_loop_gives_the_stock_run(script, env, batched):
    def choose(policy, state):
        state = torch.from_numpy(state).float()
        pi = policy(state.unsqueeze(0) if batched else state)
        action = pi.sample()
        assert type(action) is torch.Tensor
        assert pi.log_prob(action).requires_grad
        assert pi.sample([3]).shape == (3, *action.shape)
        return action.item() if env == "CartPole-v1" and not batched else action

    settings = small_settings(env=env, max_episode_steps=20)
    stock = script.train(settings, "vanilla", 0)
    edited_loop(choose)(script)
    assert (
        script.train(settings, "vanilla", 0).curves["loss"].tolist()
        == stock.curves["loss"].tolist()
    )


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("greedy", [False, True])
def test_an_action_is_changed_by_no_other(env, greedy):
    player = Player(small_settings(env=env), opinionated=True)
    with isolated(0):
        actor = Sampler(player.policy, player.env, greedy).actor()
    states = np.random.default_rng(0).normal(size=(300, player.task.state_size))
    actions = []
    expected = []
    for state in states:
        action = actor(state).sample()
        expected.append(action.item() + 2)
        action += 2
        actions.append(action)
    assert [action.item() for action in actions] == approx(expected)


@pytest.mark.parametrize(
    "name", ["network", "act", "draw", "greedy", "policy", "sampler", "refresh"]
)
def test_the_actor_hides_none_of_the_policys_attributes(name):
    player = Player(small_settings())
    setattr(player.policy, name, "the policy's own")
    assert getattr(player.actor, name) == "the policy's own"


def test_the_environment_gets_a_clipped_copy_of_the_sample():
    task = Player(small_settings(env="Pendulum-v1")).task
    samples = torch.tensor([[-5.0], [0.5], [5.0]])
    assert [task.to_action(sample).tolist() for sample in samples] == [[-2], [0.5], [2]]
    assert samples.tolist() == [[-5], [0.5], [5]]
