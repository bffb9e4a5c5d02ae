"""The policies and wrappers that people write, pasted into the script."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from pytest import approx
from scipy import stats
from torch import distributions, nn
from torch.distributions import Categorical, Independent, Normal
from torch.nn import functional

from reinforce_lab import load_run
from reinforce_lab.errors import BadInput
from reinforce_lab.play.distributions import greedy_actions
from reinforce_lab.play.sampler import NOT_COMPILED

from helpers import SMALL, Player, run_files, small_settings, summary, toy


def edit_forward(script, forward, **layers):
    """`layers` are functions that make further attributes of the policy."""

    class Policy(script.Policy):
        def __init__(self, task, settings):
            super().__init__(task, settings)
            for name, make in layers.items():
                if hasattr(self, name):
                    delattr(self, name)
                setattr(self, name, make())

        def forward(self, states):
            return forward(self, self.standardize(states))

    script.Policy = Policy


def wrap(script, wrapper):
    make = script.make_env
    script.make_env = lambda *given: wrapper(make(*given))


# ---- The contract ----


@pytest.mark.parametrize("name", ["Dial", "Aim"])
def test_a_bare_normal_is_refused_in_training_and_in_the_audit(script, name):
    script.gaussian = lambda policy, outputs: Normal(outputs, policy.log_std.exp())
    with pytest.raises(BadInput, match=r"one number for each step.*Independent"):
        script.train(toy(name), "baseline", 0)
    with pytest.raises(BadInput, match="one number for each step"):
        script.audit(toy(name), ["baseline"], 16)


def recurrent(policy, inputs):
    return Categorical(logits=policy.net(policy.memory(inputs)[0]))


def remembers_while_playing(policy, inputs):
    is_playing = len(inputs) == 1
    outputs, hidden = policy.memory(inputs, policy.hidden[0] if is_playing else None)
    if is_playing:
        policy.hidden[0] = hidden.detach()
    return Categorical(logits=policy.net(outputs))


def explores_only_while_playing(policy, inputs):
    return Categorical(logits=policy.net(inputs) + torch.tensor([0.0, len(inputs) == 1]))


BROKEN = {
    "recurrent": recurrent,
    "remembers": remembers_while_playing,
    "explores": explores_only_while_playing,
    "softmax over the steps": lambda x, s: Categorical(x.net(s).softmax(0)),
    "centred over the steps": lambda x, s: Categorical(logits=x.net(s - s.mean(0))),
    "with dropout": lambda x, s: recurrent(x, functional.dropout(s, 0.1)),
}


@pytest.mark.parametrize("forward", BROKEN.values(), ids=BROKEN)
def test_a_policy_that_is_not_the_one_that_played_is_refused(script, forward):
    edit_forward(script, forward, memory=lambda: nn.GRU(4, 4), hidden=lambda: [None])
    with pytest.raises(BadInput, match="must be the one that played"):
        script.train(small_settings(), "baseline", 0)


def test_batch_norm_is_refused_by_name(script):
    edit_forward(
        script, lambda x, s: Categorical(logits=x.net(x.norm(s))), norm=lambda: nn.BatchNorm1d(4)
    )
    with pytest.raises(BadInput, match="BatchNorm mixes the steps"):
        script.train(small_settings(), "baseline", 0)


def test_rounding_is_not_refused(script):
    kwargs = {"low": 1000, "high": 1001, "readings": (-300.0, 700.0)}
    for scaling in "auto", "none":
        settings = toy("Dial", hidden=512, scaling=scaling, env_kwargs=kwargs)
        assert script.train(settings, "baseline", 0).finished


# ---- The actor ----


@pytest.mark.parametrize("how", ["assign", "copy"])
def test_a_mask_that_play_episode_sets_is_played(script, how):
    edit_forward(
        script, lambda x, s: Categorical(logits=x.net(s) + x.mask), mask=lambda: torch.zeros(2)
    )
    play = script.play_episode
    actions = []

    def play_episode(env, policy):
        if how == "assign":
            policy.mask = torch.tensor([-1e9, 0])
        else:
            policy.mask.copy_(torch.tensor([-1e9, 0]))
        episode = play(env, policy)
        actions.extend(episode.actions.tolist())
        return episode

    script.play_episode = play_episode
    run = script.train(small_settings(), "baseline", 0)
    script.evaluate(run, 2)
    assert (set(actions), run.note) == ({1}, NOT_COMPILED)
    with pytest.raises(BadInput, match=r"nn\.Buffer"):  # an agent would have lost the mask
        script.agent(run)


SOFTMAXES = {
    "torch": lambda x: Categorical(torch.softmax(x, dim=-1)),
    "functional": lambda x: Categorical(functional.softmax(x, dim=1)),
    "module": lambda x: Categorical(probs=nn.Softmax(-1)(x)),
    "log": lambda x: Categorical(logits=functional.log_softmax(x, -1)),
    "log module": lambda x: Categorical(nn.LogSoftmax(dim=1)(x).exp()),
    "log of it": lambda x: Categorical(logits=x.softmax(-1).log()),
    "twice, by mistake": lambda x: Categorical(logits=x.softmax(-1)),
    "with a floor": lambda x: Categorical(x.softmax(-1) * 0.8 + 0.1),
    "with a mask": lambda x: Categorical(x.softmax(-1) * torch.tensor([0, 1.0])),
}


@pytest.mark.parametrize("softmax", SOFTMAXES.values(), ids=SOFTMAXES)
def test_a_softmax_is_compiled_and_plays_as_in_torch(script, softmax):
    edit_forward(script, lambda x, s: softmax(x.net(s)))
    plain, quick = (
        script.train(small_settings(episodes=25, lr=0.05, rollout=x), "baseline", 0)
        for x in ("torch", "auto")
    )
    assert quick.note == ""
    assert quick.curves["return"].tolist() == plain.curves["return"].tolist()


# ---- Continuous actions ----


def squashed(policy, outputs):
    bell = Independent(Normal(outputs, policy.log_std.exp()), 1)
    transforms = [distributions.TanhTransform(), distributions.AffineTransform(0.0, 2.0)]
    return distributions.TransformedDistribution(bell, transforms)


def beta(policy, outputs):
    unit = distributions.Beta(1 + (20 * outputs).exp(), 1 + policy.log_std.exp())
    return Independent(
        distributions.TransformedDistribution(unit, distributions.AffineTransform(-2.0, 4.0)), 1
    )


@pytest.mark.parametrize("gaussian", [squashed, beta])
def test_greedy_play_agent_and_export_go_through_the_transforms(script, experiment, gaussian):
    script.gaussian = gaussian
    flags = "--env Pendulum-v1 --max-episode-steps 20 --lr 0.02 --eval-episodes 2"
    assert experiment(flags).returncode == 0
    assert summary()["methods"]["baseline"]["eval_return_greedy"]["mean"] < 0

    run = load_run(run_files()[0])
    policy, _ = script.networks(run)
    state = torch.tensor([[0.6, 0.8, 1.0]])
    output = policy.net(policy.standardize(state)).item()
    odds = np.exp(20 * output - policy.log_std.item())
    expected = 2 * np.tanh(output) if gaussian is squashed else 4 * odds / (1 + odds) - 2
    script.export(run, "policy.pt2")
    assert script.agent(run)(state[0].numpy()).item() == approx(expected, abs=1e-5)
    assert torch.export.load("policy.pt2").module()(state).item() == approx(expected, abs=1e-5)


@pytest.mark.parametrize("rollout", ["auto", "torch"])
@pytest.mark.parametrize("shift_follows_the_state", [False, True])
def test_squashed_draws_follow_the_closed_form(script, rollout, shift_follows_the_state):
    def gaussian(policy, outputs):
        bell = Independent(Normal(outputs + 0.5, torch.tensor(0.7)), 1)
        shift = 100 * outputs if shift_follows_the_state else 1.0
        transforms = [distributions.TanhTransform(), distributions.AffineTransform(shift, 2.0)]
        return distributions.TransformedDistribution(bell, transforms)

    script.gaussian = gaussian
    player = Player(small_settings(env="Pendulum-v1", rollout=rollout), opinionated=True)
    state = np.array([0.6, 0.8, 3], np.float32)
    output = player.policy.net(player.policy.standardize(state)).item()
    shift = 100 * output if shift_follows_the_state else 1
    draws = np.array([player.actor(state).sample().item() for _ in range(1000)])
    unsquashed = np.arctanh((draws - shift) / 2)
    assert stats.kstest(unsquashed, stats.norm(output + 0.5, 0.7).cdf).pvalue > 1e-3
    is_compiled = player.sampler.network is not None
    assert is_compiled == (rollout == "auto" and not shift_follows_the_state)


@pytest.mark.parametrize(("a", "b"), [(2, 5), (0.5, 3), (4, 1), (0.7, 0.4), (0.4, 0.7)])
def test_the_mode_of_a_beta_is_where_its_density_is_highest(a, b):
    grid = np.linspace(1e-6, 1 - 1e-6, 1001)
    mode = greedy_actions(distributions.Beta(float(a), float(b))).item()
    assert mode == approx(grid[stats.beta(a, b).pdf(grid).argmax()], abs=1e-3)


def test_without_a_greedy_action_the_sampled_returns_are_still_reported(script, experiment, render):
    def mixture(policy, outputs):
        bells = Independent(Normal(torch.stack([outputs, -outputs], -2), 1), 1)
        return distributions.MixtureSameFamily(Categorical(torch.ones(len(outputs), 2)), bells)

    script.gaussian = mixture
    result = render(f"{SMALL} --env toy_envs:Dial-v0 --greedy")
    assert (result.returncode, "no greedy action" in result.stderr, run_files()) == (2, True, [])
    result = experiment("--env toy_envs:Dial-v0 --eval-episodes 3")
    assert result.stderr.index("only the sampled returns") < result.stderr.index("plays in torch")
    reported = summary()["methods"]["baseline"]
    assert reported["eval_return"]["mean"] > 0
    assert reported["eval_return_greedy"]["mean"] is None


def test_a_layer_may_be_called_log_std(script):
    def forward(policy, inputs):
        return Independent(Normal(policy.net(inputs), policy.log_std(inputs).exp()), 1)

    edit_forward(script, forward, log_std=lambda: nn.Linear(2, 1))
    returns = script.train(toy("Dial", episodes=300, lr=0.02), "baseline", 0).curves["return"]
    assert returns[-50:].mean() > 4.2  # one setting for both cues earns 4


def test_clip_action_keeps_the_units_of_the_box_and_a_rescaling_wrapper_does_not(script):
    settings = toy("Dial", episodes=20, env_kwargs={"low": 5, "high": 35})
    bare = script.train(settings, "baseline", 0)
    wrap(script, gym.wrappers.ClipAction)
    assert (
        script.train(settings, "baseline", 0).curves["loss"].tolist()
        == bare.curves["loss"].tolist()
    )
    endless = gym.spaces.Box(-np.inf, np.inf, (1,))
    wrap(
        script,
        lambda env: gym.wrappers.TransformAction(env.env, lambda a: 20 + 15 * np.tanh(a), endless),
    )
    assert script.train(settings, "baseline", 0).policy["into_box.middle"].item() == 0


# ---- Numbers that must mean what they say ----


@pytest.mark.parametrize("through_the_values", [True, False])
def test_a_ratio_with_a_critics_loss_in_it_is_marked(script, through_the_values):
    policies = []
    stock_loss = script.batch_loss
    edit_forward(
        script,
        lambda x, s: policies.append(x) or Categorical(logits=x.net(s)),
        head=lambda: nn.Linear(8, 1),
    )

    def value(states):
        policy = policies[-1]
        return policy.head(policy.net[:4](policy.standardize(states))).squeeze(-1)

    class Shared(script.Baseline):
        def forward(self, states):
            return value(states) if through_the_values else value(states).detach()

    def batch_loss(policy, baseline, batch, settings):
        estimate = stock_loss(policy, baseline, batch, settings)
        error = functional.mse_loss(value(batch[0].states), estimate.returns[0])
        return estimate._replace(loss=estimate.loss + error)

    assert not script.train(small_settings(), "baseline", 0).rescales
    script.batch_loss = batch_loss
    assert script.train(small_settings(), Shared, 0).rescales


def test_a_critic_that_trains_shared_layers_in_its_own_step_is_not_in_the_variance(script):
    stock_update = script.update

    def update(policy, optimizer, baseline, batch, settings):
        estimate = stock_update(policy, optimizer, baseline, batch, settings)
        policy.net(batch[0].states).sum().backward()
        return estimate

    expected = script.train(small_settings(), "constant", 0).probes
    script.update = update
    assert script.train(small_settings(), "constant", 0).probes == expected


def test_weights_are_not_played_in_another_network(script, experiment, render):
    experiment("--methods baseline --num-seeds 1")
    run = load_run(run_files()[0])
    uses = [script.evaluate, script.networks, script.agent, lambda x: script.export(x, "a.pt2")]

    edit_forward(script, lambda x, s: Categorical(x.net(s).softmax(-1)))  # the same policy
    for use in uses:
        use(run)
    Path("a.pt2").unlink()

    edit_forward(script, lambda x, s: Categorical(logits=x.net[2:](functional.elu(x.net[0](s)))))
    for use in uses:
        with pytest.raises(BadInput, match="does not do what the saved one did"):
            use(run)
    assert render("--policy", str(run_files()[0])).returncode == 2
    assert not Path("a.pt2").exists()


def test_weights_are_not_shown_in_another_critic(script):
    class Edited(script.StateValue):
        def __init__(self, task, settings):
            super().__init__(task, settings)
            self.net[1] = nn.ELU()

    run = script.train(small_settings(), "state-only", 0)
    script.METHODS["state-only"] = Edited
    assert len(script.evaluate(run, 2)) == 2
    with pytest.raises(BadInput, match="today's critic"):
        script.networks(run)


def test_groups_train_behind_a_normalising_wrapper(script):
    assert script.train(toy("Normalized", batch_episodes=4), "grpo", 0).finished
    wrap(script, gym.wrappers.NormalizeObservation)
    assert script.train(small_settings(episodes=8, batch_episodes=4), "grpo", 0).finished
    with pytest.raises(BadInput, match="two different starts"):
        script.train(toy("NextStart", batch_episodes=4), "grpo", 0)


# ---- Mistakes that get a name ----


def test_a_vector_environment_is_named(script, experiment):
    script.make_env = lambda *_: gym.make_vec("CartPole-v1", 2)
    result = experiment()
    assert (result.returncode, "vector environment" in result.stderr) == (2, True)
    with pytest.raises(BadInput, match="vector environment"):
        script.train(small_settings(), "vanilla", 0)


def test_a_count_of_seeds_and_a_list_of_runs_are_named(script):
    with pytest.raises(BadInput, match=r"seeds=range\(3\)"):
        script.audit(small_settings(), ["vanilla"], 8, seeds=3)
    run = script.train(small_settings(), "vanilla", 0)
    for use in script.evaluate, script.agent, script.networks, lambda x: script.export(x, "a.pt2"):
        with pytest.raises(BadInput, match="one run, not a list"):
            use([run])
