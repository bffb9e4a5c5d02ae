"""Keep one moment of a run, to show what its baseline had learned by then."""

from collections import deque
from typing import Any

import torch
from torch import Tensor

from reinforce_lab.play.rollouts import Episode
from reinforce_lab.play.spaces import Task

RECENT_EPISODES = 20
MAPPED_STATES = 2500
MAPPED_STEP = 20


def is_cartpole(task: Task) -> bool:
    return task.name in ("CartPole-v0", "CartPole-v1") and task.state_size == 4


class Scene:
    """On CartPole, the first fall once the last 20 episodes average a fifth of the step limit.

    Where that never comes, and on other tasks, the last episode.
    """

    def __init__(self, task: Task, baseline: Any, last_episode: int) -> None:
        self.task, self.baseline, self.last_episode = task, baseline, last_episode
        self.recent: deque[Tensor] = deque(maxlen=RECENT_EPISODES)
        self.taken: dict[str, Any] = {}

    def consider(self, batch: list[Episode], estimate: Any, first_number: int) -> None:
        for index, episode in enumerate(batch):
            if self.taken:
                return
            by_rule = False
            if is_cartpole(self.task):
                self.recent.append(episode.states)
                steps = sum(states.shape[0] for states in self.recent)
                by_rule = episode.terminated and steps >= RECENT_EPISODES * self.task.step_limit / 5
            if by_rule or first_number + index == self.last_episode:
                self.taken = {"episode": first_number + index, "by_rule": by_rule}
                for name in ("returns", "values", "advantages"):
                    self.taken[name] = getattr(estimate, name)[index].detach().clone()
                if self.recent:
                    self.taken |= {"angle": episode.states[:, 2].clone(), **self._value_map()}

    def _value_map(self) -> dict[str, Any]:
        if not list(self.baseline.parameters()):
            return {}
        visited = torch.cat(list(self.recent))
        states = visited[:: len(visited) // MAPPED_STATES + 1].clone()
        step = min(MAPPED_STEP, self.task.step_limit - 1)
        values = self.baseline.value_at(states, step).detach()
        return {"map_states": states, "map_values": values, "map_step": step}
