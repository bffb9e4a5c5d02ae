"""Keep one moment of a run, to show what its baseline had learned by then."""

import math
from collections import deque
from typing import Any

import torch
from torch import Tensor

from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.spaces import Task

SERIES = ("returns", "values", "advantages")
RECENT_EPISODES = 20
MAPPED_STATES = 2500
MAPPED_STEP = 20


def is_cartpole(task: Task) -> bool:
    return task.name in ("CartPole-v0", "CartPole-v1") and task.state_size == 4


def pole_fell(episode: Episode) -> bool:
    """And the cart did not just leave the track. The last state is the one before the end."""
    angle, spin = episode.states[-1, 2:].tolist()
    return abs(angle + 0.02 * spin) > math.radians(12)


class Scene:
    """On CartPole, the moment when the last 20 episodes first average a fifth of the step limit,
    with the longest of them in which the pole fell. On other tasks, the last episode."""

    def __init__(self, task: Task, baseline: Any) -> None:
        self.task, self.baseline, self.cartpole = task, baseline, is_cartpole(task)
        self.recent: deque[tuple[int, Episode, dict[str, Tensor]]]
        self.recent = deque(maxlen=RECENT_EPISODES if self.cartpole else 1)
        self.taken: dict[str, Any] = {}

    def consider(self, batch: list[Episode], estimate: Any, last_number: int) -> None:
        if self.taken:
            return
        for index, episode in enumerate(batch):
            series = {name: getattr(estimate, name)[index].detach().clone() for name in SERIES}
            self.recent.append((last_number - len(batch) + 1 + index, episode, series))
        steps = sum(len(episode.rewards) for _, episode, _ in self.recent)
        if self.cartpole and steps >= RECENT_EPISODES * self.task.step_limit / 5:
            self.taken = self.finish() | {"by_rule": True}

    def finish(self) -> dict[str, Any]:
        if self.taken or not self.cartpole:
            return self.taken or {"episode": self.recent[-1][0], **self.recent[-1][2]}
        number, shown, series = max(self.recent, key=lambda x: (pole_fell(x[1]), len(x[1].rewards)))
        moment = {"episode": number, "after": self.recent[-1][0], "by_rule": False}
        angle = {"angle": shown.states[:, 2].clone()}
        return moment | series | angle | self._critics_view(shown, series["returns"])

    @torch.no_grad()
    def _critics_view(self, shown: Episode, returns: Tensor) -> dict[str, Any]:
        """The map, and the episode once more, so that both show the critic of this moment."""
        if not list(self.baseline.parameters()):
            return {}
        visited = torch.cat([episode.states for _, episode, _ in self.recent])
        states = visited[:: len(visited) // MAPPED_STATES + 1].clone()
        step = min(MAPPED_STEP, self.task.step_limit - 1)
        values = self.baseline(shown.states)
        return {
            "values": values.clone(),
            "advantages": returns - values,
            "map_states": states,
            "map_values": self.baseline.value_at(states, step),
            "map_step": step,
        }
