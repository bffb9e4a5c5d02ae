"""How much memory a run holds, so that one which would not fit is refused before it tries."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from reinforce_lab.errors import BadInput
from reinforce_lab.measure.batches import budget, fewest_episodes_in_a_batch
from reinforce_lab.play.spaces import Task

if TYPE_CHECKING:
    from reinforce_with_baseline import Settings

BUDGET = 5e9  # bytes for all workers together, besides the libraries
BYTES_TO_REPORT_AN_EPISODE = 200


class Memory(NamedTuple):
    """The bytes that a run with the stock networks needs."""

    fixed: float
    per_step: float  # of the batch that is being played

    @property
    def steps_that_fit(self) -> float:
        return (BUDGET - self.fixed) // self.per_step


def weights_of_mlp(width: int, task: Task) -> int:
    return (width + 1) * (task.state_size + width + task.action_size + 2)


def memory_needed(settings: Settings, task: Task, audited_methods: int = 0) -> Memory:
    """The factors are measured bytes for each weight or number, with some room to spare."""
    policy_weights = weights_of_mlp(settings.hidden, task)
    critics = max(audited_methods, 1)
    critic_weights = critics * weights_of_mlp(settings.value_hidden, task)
    most_updates = math.ceil(budget(settings) / fewest_episodes_in_a_batch(settings))
    kept_gradients = 2 * min(settings.window + 1, most_updates)  # with the baseline and without
    audited_gradients = audited_methods + 8 if audited_methods else 0

    bytes_by_flags = {
        "--window and --hidden": 4 * policy_weights * kept_gradients,
        "--hidden and --value-hidden": 64 * policy_weights + 20 * critic_weights,
        "--audit, --methods and --hidden": 150 * policy_weights * audited_gradients,
        "--max-episode-steps": 30 * task.step_limit,  # the critic's clock
    }
    fixed = sum(bytes_by_flags.values())
    if fixed > BUDGET:
        to_blame = max(bytes_by_flags, key=lambda flags: bytes_by_flags[flags])
        raise BadInput(
            f"{to_blame}: a run would need {fixed / 1e9:.1f} GB of memory, "
            f"and the limit is {BUDGET / 1e9:g} GB"
        )

    activations = 9 * (settings.hidden + settings.value_hidden)
    numbers_a_step = activations + 20 * critics * task.state_size + 12 * task.action_size
    memory = Memory(fixed, per_step=400 + 4 * numbers_a_step)
    if settings.batch_steps > memory.steps_that_fit:
        raise BadInput(f"--batch-steps: only {memory.steps_that_fit:,.0f} steps fit into memory")
    return memory


def check_reports_fit(episodes: int) -> None:
    """The reports hold every run's curves at once."""
    most = int(BUDGET // BYTES_TO_REPORT_AN_EPISODE)
    if episodes > most:
        raise BadInput(
            f"--episodes, --num-seeds, --methods and --sweep make {episodes:,} episodes in all, "
            f"and the reports have memory for {most:,}"
        )
