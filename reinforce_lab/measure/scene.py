"""Keep one moment of a run, to show what its baseline had learned by then."""

from __future__ import annotations

import math
from collections import deque
from copy import deepcopy
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reinforce_lab.measure.algorithm import Estimator
from reinforce_lab.measure.run import Scene
from reinforce_lab.plain_values import plain
from reinforce_lab.play.cartpole import is_bare_cartpole, shows_cartpoles_readings
from reinforce_lab.play.episodes import Episode, FlatEnv
from reinforce_lab.play.randomness import isolated

if TYPE_CHECKING:
    from reinforce_with_baseline import Baseline, Estimate

RECENT_EPISODES = 20
MAPPED_STATES = 1200
MAPPED_STEP = 20
PHYSICS = (
    "gravity masspole total_mass length polemass_length force_mag tau kinematics_integrator "
    "x_threshold theta_threshold_radians"
)


class Candidate(NamedTuple):
    number: int  # of the episode, counted from 1
    batch: list[Episode]
    place: int  # in its batch

    @property
    def episode(self) -> Episode:
        return self.batch[self.place]


def pole_fell(episode: Episode) -> bool:
    """And the cart did not just leave the track. The last state is the one before the end."""
    _, _, angle, spin = episode.states[-1].tolist()
    return abs(angle + 0.02 * spin) > math.radians(12)


def how_telling(candidate: Candidate) -> tuple[bool, int]:
    return pole_fell(candidate.episode), candidate.episode.steps


def physics_of(env: FlatEnv) -> dict[str, float | str]:
    return {name: plain(getattr(env.unwrapped, name)) for name in PHYSICS.split()}


def scene_of(candidate: Candidate, estimate: Estimate) -> Scene:
    return Scene(
        episode=candidate.number,
        returns=estimate.returns[candidate.place].detach().clone(),
        values=estimate.values[candidate.place].detach().clone(),
        advantages=estimate.advantages[candidate.place].detach().clone(),
    )


def logits_of(policy: nn.Module, states: Tensor) -> Tensor:
    with isolated(0), torch.no_grad():  # a policy may have dropout
        return policy(states).logits


class SceneFinder:
    """On most tasks, the scene is the last episode.

    On CartPole, we wait until the last 20 episodes first average a fifth of the time limit, as the
    critic then has the most to tell. The scene is the longest of them in which the pole fell.
    """

    def __init__(
        self, env: FlatEnv, policy: nn.Module, baseline: Baseline, estimator: Estimator
    ) -> None:
        self.env = env
        self.policy = policy
        self.baseline = baseline
        self.estimator = estimator
        self.is_cartpole = True  # until an episode shows otherwise
        self.recent: deque[Candidate] = deque(maxlen=RECENT_EPISODES)
        self.scene = Scene()

    def consider(self, batch: list[Episode], estimate: Estimate, last_number: int) -> None:
        if self.scene:
            return
        self.latest_estimate = estimate
        if self.is_cartpole and not shows_cartpoles_readings(self.env, batch[-1].states.numpy()):
            self.is_cartpole = False
            self.recent = deque(maxlen=1)
        first_number = last_number - len(batch) + 1
        for place in range(len(batch)):
            self.recent.append(Candidate(first_number + place, batch, place))
        steps = sum(candidate.episode.steps for candidate in self.recent)
        if self.is_cartpole and steps >= RECENT_EPISODES * self.env.task.step_limit / 5:
            self.scene = self._cartpole_scene()

    def finish(self, gamma: float) -> Scene:
        if not self.is_cartpole:
            return scene_of(self.recent[-1], self.latest_estimate)
        scene = self.scene or self._cartpole_scene()
        # Rollouts can give the true values only where edits have left the returns alone.
        usual_returns = np.cumsum(gamma ** np.arange(len(scene["returns"])))[::-1]
        if not np.allclose(scene["returns"], usual_returns):
            scene.pop("policy", None)
        return scene

    @torch.no_grad()
    def _cartpole_scene(self) -> Scene:
        shown = max(self.recent, key=how_telling)
        # Value it again, so that the map and the curves show the same critic.
        scene = scene_of(shown, self.estimator(shown.batch))
        scene["after"] = self.recent[-1].number
        scene["angle"] = shown.episode.states[:, 2].clone()
        has_network = len(list(self.baseline.parameters())) > 0
        if not has_network:
            return scene

        visited = torch.cat([candidate.episode.states for candidate in self.recent])
        stride = len(visited) // MAPPED_STATES + 1
        scene["map_states"] = visited[::stride].clone()
        scene["map_step"] = min(MAPPED_STEP, self.env.task.step_limit - 1)
        scene["map_values"] = self.baseline.value_at(scene["map_states"], scene["map_step"])
        if is_bare_cartpole(self.env.env) and not self.baseline.needs_batch:
            scene["physics"] = physics_of(self.env)
            scene["policy"] = deepcopy(dict(self.policy.state_dict()))
            scene["baseline"] = deepcopy(dict(self.baseline.state_dict()))
            scene["map_logits"] = logits_of(self.policy, scene["map_states"])
        return scene
