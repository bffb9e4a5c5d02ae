"""How much memory a run can need, so that one which would not fit is refused at once."""

import math
from typing import Any

from reinforce_lab.errors import BadInput
from reinforce_lab.play.spaces import Task

BUDGET = 5e9  # bytes for all workers together, besides the libraries


def bytes_needed(settings: Any, task: Task, audited_methods: int = 0) -> float:
    """At worst, for the stock networks, with every episode as long as it may be."""
    widths, critics = (settings.hidden, settings.value_hidden), max(audited_methods, 1)
    policy, critic = ((x + 1) * (task.state_size + x + task.action_size + 2) for x in widths)
    updates = math.ceil(settings.episodes / settings.batch_episodes)
    gradients = 2 * min(max(settings.window + 1, settings.probe_episodes), updates)
    per_step = 400 + 4 * (9 * sum(widths) + 34 * critics * task.state_size + 12 * task.action_size)
    steps = min(settings.batch_episodes, settings.episodes) * task.step_limit
    needs = {
        "--probe-episodes, --window and --hidden": 4 * policy * gradients,
        "--batch-episodes, --max-episode-steps and the layers' widths": steps * per_step,
        "--hidden and --value-hidden": 64 * policy + 20 * critics * critic,
        "--audit, --methods and --hidden": 300 * policy * audited_methods,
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
