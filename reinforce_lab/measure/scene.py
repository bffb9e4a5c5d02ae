"""Keep one moment of a run, to show what its baseline had learned by then."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from reinforce_lab.measure.algorithm import Estimator
from reinforce_lab.measure.run import Scene
from reinforce_lab.play.cartpole import pole_fell, shows_cartpoles_readings
from reinforce_lab.play.episodes import Episode, FlatEnv

if TYPE_CHECKING:
    from reinforce_with_baseline import Baseline, Estimate

RECENT_EPISODES = 20
MAPPED_STATES = 1200
MAPPED_STEP = 20


class Candidate(NamedTuple):
    number: int  # of the episode, counted from 1
    batch: list[Episode]
    place: int  # in its batch
    returns: Tensor  # G_t

    @property
    def episode(self) -> Episode:
        return self.batch[self.place]


def scene_of(candidate: Candidate, estimate: Estimate) -> Scene:
    return Scene(
        episode=candidate.number,
        returns=estimate.returns[candidate.place].detach().clone(),
        values=estimate.values[candidate.place].detach().clone(),
        advantages=estimate.advantages[candidate.place].detach().clone(),
    )


class SceneFinder:
    """On most tasks, the scene is the last episode.

    On CartPole, we wait until the last 20 episodes first average a fifth of the time limit, as the
    critic then has the most to tell. The scene is the longest of them in which the pole fell.
    """

    def __init__(self, env: FlatEnv, baseline: Baseline, estimator: Estimator) -> None:
        self.env = env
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
        for place, returns in enumerate(estimate.returns):
            self.recent.append(Candidate(first_number + place, batch, place, returns))
        steps = sum(candidate.episode.steps for candidate in self.recent)
        if self.is_cartpole and steps >= RECENT_EPISODES * self.env.task.step_limit / 5:
            self.scene = self._cartpole_scene()

    def finish(self) -> Scene:
        if not self.is_cartpole:
            return scene_of(self.recent[-1], self.latest_estimate)
        return self.scene or self._cartpole_scene()

    def _how_telling(self, candidate: Candidate) -> tuple[bool, int]:
        cartpole: Any = self.env.unwrapped
        _, _, angle, spin = candidate.episode.states[-1].tolist()  # one step before the end
        return pole_fell(cartpole, angle + cartpole.tau * spin), candidate.episode.steps

    @torch.no_grad()
    def _cartpole_scene(self) -> Scene:
        shown = max(self.recent, key=self._how_telling)
        # Value it again, so that the map and the curves show the same critic.
        scene = scene_of(shown, self.estimator(shown.batch))
        scene["after"] = self.recent[-1].number
        scene["angle"] = shown.episode.states[:, 2].clone()
        has_network = len(list(self.baseline.parameters())) > 0
        if not has_network:
            return scene

        visited = torch.cat([candidate.episode.states for candidate in self.recent])
        returns = torch.cat([candidate.returns for candidate in self.recent])
        stride = len(visited) // MAPPED_STATES + 1
        scene["map_states"] = visited[::stride].clone()
        scene["map_returns"] = returns[::stride].clone()
        scene["map_step"] = min(MAPPED_STEP, self.env.task.step_limit - 1)
        scene["map_values"] = self.baseline.value_at(scene["map_states"], scene["map_step"])
        return scene
