"""Groups of episodes that share one start, as a language model's answers share one prompt."""

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from reinforce_lab.errors import BadInput

WHOLE_BATCH = 0  # as a group size


class Groups:
    """Keeps track of which group the next episode of a batch belongs to."""

    def __init__(self, size: int | None) -> None:
        self.size = 1 if size is None else size
        self.share_starts = self.size != 1
        self.number = 0  # of the present group within its batch
        self.members = 0  # the episodes that it has so far
        self.first_episode = 0  # whose number seeds the group's start
        self.first_state = np.empty(0)
        self.first_observation: object = None

    @property
    def are_whole(self) -> bool:
        """Whether the batch may end here."""
        if self.size == WHOLE_BATCH:
            return self.members >= 2
        return self.members == 0

    def start_for(self, episode: int) -> int:
        """The number of the episode whose start this one gets."""
        if self.members == 0:
            self.first_episode = episode
        return self.first_episode

    def check_start(self, state: np.ndarray, own_observation: object) -> None:
        """A wrapper that learns shows one start in many ways, so the task's own view counts too."""
        if self.members == 0:
            self.first_state = state.copy()
            self.first_observation = own_observation
            return
        looks_the_same = np.array_equal(state, self.first_state)
        if not looks_the_same and not data_equivalence(
            own_observation, self.first_observation, exact=True
        ):
            raise BadInput(
                "--group-size: the episodes of a group must share one start, but this environment "
                "gave two different starts for the same seed. Its reset() must draw from "
                "self.np_random or from the global generators, and not depend on earlier episodes."
            )

    def add_episode(self) -> int:
        """Returns the number of its group."""
        number = self.number
        if self.share_starts:
            self.members += 1
            if self.members == self.size:
                self.number += 1
                self.members = 0
        return number
