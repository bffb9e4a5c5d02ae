"""How much memory a run holds, so that one which would not fit is refused before it tries."""

import math
from typing import Any

from reinforce_lab.errors import BadInput
from reinforce_lab.play.spaces import Task

BUDGET = 5e9  # bytes for all workers together, besides the libraries


def bytes_needed(settings: Any, task: Task, audited_methods: int = 0) -> tuple[float, float]:
    """For the stock networks: at all times, and for each step of a batch that is really played."""
    widths, critics = (settings.hidden, settings.value_hidden), max(audited_methods, 1)
    policy, critic = ((x + 1) * (task.state_size + x + task.action_size + 2) for x in widths)
    updates = math.ceil(settings.episodes / settings.batch_episodes)
    gradients = 2 * min(max(settings.window + 1, settings.probe_episodes), updates)
    audited_gradients = audited_methods + 8 if audited_methods else 0
    needs = {
        "--probe-episodes, --window and --hidden": 4 * policy * gradients,
        "--hidden and --value-hidden": 64 * policy + 20 * critics * critic,
        "--audit, --methods and --hidden": 150 * policy * audited_gradients,
        "--max-episode-steps": 30 * task.step_limit,  # the critic's clock
    }
    if (total := sum(needs.values())) > BUDGET:
        raise BadInput(
            f"{max(needs, key=needs.__getitem__)}: a run would need {total / 1e9:.1f} GB of "
            f"memory, and the limit is {BUDGET / 1e9:g} GB"
        )
    numbers_a_step = 9 * sum(widths) + 20 * critics * task.state_size + 12 * task.action_size
    return total, 400 + 4 * numbers_a_step


def check_reports(episodes: int) -> None:
    """The reports hold every run's curves at once."""
    if episodes > (most := int(BUDGET // 200)):
        raise BadInput(
            f"--episodes, --num-seeds, --methods and --sweep make {episodes:,} episodes in all, "
            f"and the reports have memory for {most:,}"
        )
