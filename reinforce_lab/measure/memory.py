"""How much memory a run can need, so that one which would not fit is refused at once."""

import math
from typing import Any

from reinforce_lab.errors import BadInput
from reinforce_lab.play.spaces import Task

BUDGET = 5e9  # bytes for all workers together, besides the libraries
MOST_STEPS = 1_000_000


def mlp_weights(task: Task, hidden: int) -> int:
    return (hidden + 1) * (task.state_size + hidden + task.action_size + 2)


def bytes_needed(settings: Any, task: Task, critics: int = 1, audit_vectors: int = 0) -> float:
    """At worst, for the stock networks, with every episode as long as it may be."""
    if task.step_limit > MOST_STEPS:
        raise BadInput(
            f"{task.name} allows {task.step_limit:,} steps an episode: "
            f"set --max-episode-steps to at most {MOST_STEPS:,}"
        )
    policy, critic = mlp_weights(task, settings.hidden), mlp_weights(task, settings.value_hidden)
    updates = math.ceil(settings.episodes / settings.batch_episodes)
    steps = min(settings.batch_episodes, settings.episodes) * task.step_limit
    # Per step: each network keeps two layers for `backward`, which makes two more. The probe
    # holds its last batch while it plays the next, and the allocator wastes up to a third.
    widths = 9 * (settings.hidden + settings.value_hidden)
    per_step = 400 + 4 * (widths + (8 + 4 * critics) * task.state_size + 12 * task.action_size)
    remembered = 4 * 22 * critics * (task.state_size + 2) * task.step_limit
    needs = {
        "--window and --hidden": 4 * policy * min(settings.window + 1, updates),
        "--batch-episodes, --max-episode-steps and the layers' widths": steps * per_step,
        "--max-episode-steps and the observation's size": remembered,
        "--hidden and --value-hidden": 64 * policy + 20 * critics * critic,
        "--audit, --methods and --hidden": 4 * policy * audit_vectors,
        "--episodes": 400 * settings.episodes,
    }
    if (total := sum(needs.values())) > BUDGET:
        raise BadInput(
            f"{max(needs, key=needs.__getitem__)}: a run could need {total / 1e9:.1f} GB of "
            f"memory, and the limit is {BUDGET / 1e9:g} GB"
        )
    return total


def check_reports(episodes: int) -> None:
    """The reports hold every run's curves at once."""
    if episodes > (most := int(BUDGET // 200)):
        raise BadInput(
            f"--episodes, --num-seeds, --methods and --sweep make {episodes:,} episodes in all, "
            f"and the reports have memory for {most:,}"
        )
