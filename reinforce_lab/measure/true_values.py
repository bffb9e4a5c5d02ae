"""The true values of a CartPole scene, from rollouts of the policy of that moment."""

from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import torch
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from torch import Tensor

from reinforce_lab.errors import BadInput
from reinforce_lab.measure.algorithm import SCRIPT, Algorithm
from reinforce_lab.measure.run import Run, Scene
from reinforce_lab.measure.scene import logits_of, physics_of
from reinforce_lab.measure.trained import Player, reopened, trained_baseline
from reinforce_lab.play.actor import Actor
from reinforce_lab.play.cartpole import is_bare_cartpole

FRESH_EPISODES = 60
EPISODES_TRIED = 5  # of those, until one has both a rescue and a mistake
LOOK_AHEAD = 0.25  # seconds
POINTS = 24  # along the episode, at which the true value is drawn
ROLLOUTS = 24  # from each of those
SUSPECTS = 4  # steps that may be a rescue, and as many that may be a mistake
ROLLOUTS_OF_A_SUSPECT = 80  # for each of the two actions
SURE = 3  # standard errors, as many steps are tried
SMALLEST_DISCOUNT = 1e-2  # later rewards hardly count


def with_true_values(run: Run) -> Scene:
    """The run's scene. It gains the true values if today's script can still play its policy.

    It then also shows a fresh episode. Those of the training came from earlier and worse policies,
    so they would fall short of the true values at every step.
    """
    scene = run.scene
    if "policy" not in scene:
        return scene
    algorithm = import_module(SCRIPT).algorithm()
    frozen = replace(run, policy=scene["policy"], baseline=scene["baseline"])
    try:
        with reopened(algorithm, frozen, "replay") as player, torch.no_grad():
            player.policy.train()  # as it was then, with any dropout
            if not is_unchanged(player, scene):
                return scene
            best = Scene()
            for episode in promising_episodes(algorithm, frozen, player):
                episode |= Rollouts(player, scene | episode).telling_steps()
                if not best or len(episode["marks"]) > len(best["marks"]):
                    best = episode
                if len(best["marks"]) == 2:
                    break
            rollouts = Rollouts(player, scene | best)
            return scene | best | rollouts.on_the_map() | rollouts.along_the_episode()
    except BadInput:  # its weights do not fit today's networks
        return scene


def is_unchanged(player: Player, scene: Scene) -> bool:
    if not is_bare_cartpole(player.env.env) or physics_of(player.env) != scene["physics"]:
        return False
    logits = logits_of(player.policy, scene["map_states"])
    return torch.allclose(logits, scene["map_logits"], atol=1e-3)


def promise(scene: Scene, sign: int) -> Tensor:
    """How much each step looks like a rescue (sign +1) or a mistake (−1), before any rollout."""
    _, _, angle, spin = scene["states"].T
    direction = 2 * scene["actions"] - 1
    pushes_against_the_fall = (angle + LOOK_AHEAD * spin) * direction
    return (sign * scene["advantages"]).clamp(min=0) * (sign * pushes_against_the_fall).clamp(min=0)


def promising_episodes(algorithm: Algorithm, frozen: Run, player: Player) -> list[Scene]:
    """A few fresh episodes that seem to hold both a rescue and a mistake, the likeliest first."""
    actor = Actor(player.policy, player.env)
    batch = [algorithm.play_episode(player.env, actor) for _ in range(FRESH_EPISODES)]
    baseline = trained_baseline(algorithm, frozen, player)
    estimate = algorithm.batch_loss(player.policy, baseline, batch, player.settings)
    scenes = []
    for place, episode in enumerate(batch):
        scene = Scene(states=episode.states, actions=episode.actions, angle=episode.states[:, 2])
        scene["returns"] = estimate.returns[place]
        scene["values"] = estimate.values[place]
        scene["advantages"] = estimate.advantages[place]
        scenes.append(scene)
    scenes.sort(key=lambda each: -float(promise(each, +1).max() * promise(each, -1).max()))
    return scenes[:EPISODES_TRIED]


class Rollouts:
    """Plays the scene's policy on from many states at once, to see what they are really worth."""

    def __init__(self, player: Player, scene: Scene) -> None:
        self.policy = player.policy
        self.scene = scene
        self.gamma = player.settings.gamma
        self.step_limit = player.env.task.step_limit

    def on_the_map(self) -> Scene:
        states = self.scene["map_states"]
        steps = torch.full([len(states)], self.scene["map_step"])
        return Scene(map_truth=self.returns_from(states, steps))

    def along_the_episode(self) -> Scene:
        steps = torch.linspace(0, len(self.scene["states"]) - 1, POINTS).round().long().unique()
        repeated = steps.repeat(ROLLOUTS)
        returns = self.returns_from(self.scene["states"][repeated], repeated)
        return Scene(true_steps=steps, truth=returns.view(ROLLOUTS, -1).mean(dim=0))

    def telling_steps(self) -> Scene:
        """A real rescue and a real mistake, where the episode has them."""
        marks = {"rescue": self.most_telling(+1), "mistake": self.most_telling(-1)}
        return Scene(marks={name: step for name, step in marks.items() if step is not None})

    def most_telling(self, sign: int) -> int | None:
        """A large advantage may be nothing but the critic's error, so rollouts must confirm it.

        They must show that the action was better (or worse) than the other one, and that a good
        part of the advantage is still there when the true value takes the critic's place.
        """
        advantages = sign * self.scene["advantages"]
        steps = promise(self.scene, sign).topk(min(SUSPECTS, len(advantages))).indices

        taken = self.scene["actions"][steps]
        repeated = steps.repeat(2 * ROLLOUTS_OF_A_SUSPECT)
        first_actions = torch.cat(
            [each.repeat(ROLLOUTS_OF_A_SUSPECT) for each in (taken, 1 - taken)]
        )
        returns = self.returns_from(self.scene["states"][repeated], repeated, first_actions)
        after_taken, after_other = returns.view(2, ROLLOUTS_OF_A_SUSPECT, len(steps))

        gains = sign * (after_taken - after_other)
        sure_gains = gains.mean(dim=0) - SURE * gains.std(dim=0) / len(gains) ** 0.5
        chances = self.policy(self.scene["states"][steps]).log_prob(taken).exp()
        truth = chances * after_taken.mean(dim=0) + (1 - chances) * after_other.mean(dim=0)
        true_advantages = sign * (self.scene["returns"][steps] - truth)
        is_real = (advantages[steps] > 0) & (true_advantages > advantages[steps] / 3)
        sure_gains[~is_real] = 0
        matters = sure_gains.max() > 1  # it is worth more than one step of balancing
        return int(steps[sure_gains.argmax()]) if matters else None

    @torch.no_grad()
    def returns_from(
        self, states: Tensor, steps: Tensor, first_actions: Tensor | None = None
    ) -> Tensor:
        """The discounted return of one rollout from each state. They all run side by side."""
        poles: Any = CartPoleVectorEnv(len(states), max_episode_steps=10**9)
        poles.reset(seed=0)
        vars(poles).update(self.scene["physics"])
        poles.state = states.double().numpy().T.copy()
        steps_left = self.step_limit - steps.numpy()
        if first_actions is None:
            first_actions = self.policy(states).sample()
        actions = first_actions.numpy().copy()
        returns = np.zeros(len(states))
        discount = 1.0
        while discount > SMALLEST_DISCOUNT:
            _, _, fell, _, _ = poles.step(actions)
            returns[steps_left > 0] += discount  # every step pays 1
            discount *= self.gamma
            steps_left = np.where(fell, 0, steps_left - 1)
            going = steps_left > 0
            if not going.any():
                break
            seen = torch.from_numpy(poles.state.T[going]).float()
            actions[going] = self.policy(seen).sample().numpy()
        return torch.from_numpy(returns).float()
