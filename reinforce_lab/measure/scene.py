"""Keep one moment of a run, to show what its baseline had learned by then."""

from collections import deque
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from reinforce_lab.play import kernel
from reinforce_lab.play.rollouts import Episode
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
    return abs(angle + kernel.TIME_STEP * spin) > kernel.FALLEN_ANGLE


class Scene:
    """On CartPole, the moment when the last 20 episodes first average a fifth of the step limit,
    with the longest of them in which the pole fell. On other tasks, the last episode."""

    def __init__(self, task: Task, baseline: Any, last_episode: int) -> None:
        self.task, self.baseline, self.last_episode = task, baseline, last_episode
        self.recent: deque[tuple[int, Episode, dict[str, Tensor]]] = deque(maxlen=RECENT_EPISODES)
        self.taken: dict[str, Any] = {}

    def consider(self, batch: list[Episode], estimate: Any, first_number: int) -> None:
        cartpole, last = is_cartpole(self.task), first_number + len(batch) - 1
        if self.taken or not (cartpole or last == self.last_episode):
            return
        for index, episode in enumerate(batch):
            series = {name: getattr(estimate, name)[index].detach().clone() for name in SERIES}
            self.recent.append((first_number + index, replace(episode), series))  # no graph
        if not cartpole:
            self.taken = {"episode": last, **series}
            return
        steps = sum(len(episode.rewards) for _, episode, _ in self.recent)
        by_rule = steps >= RECENT_EPISODES * self.task.step_limit / 5
        if by_rule or last == self.last_episode:
            number, shown, series = max(
                self.recent, key=lambda each: (pole_fell(each[1]), len(each[1].rewards))
            )
            moment = {"episode": number, "after": last, "by_rule": by_rule}
            self.taken = (
                moment
                | series
                | {"angle": shown.states[:, 2].clone()}
                | self._critics_view(shown, series["returns"])
            )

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
