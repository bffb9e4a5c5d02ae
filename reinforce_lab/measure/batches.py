"""The settings that say how long a run and its batches are: check them, and fill in open ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from reinforce_lab.errors import BadInput
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.groups import WHOLE_BATCH

if TYPE_CHECKING:
    from reinforce_with_baseline import Baseline, Settings

DEFAULT_EPISODES = 500


def completed(settings: Settings, methods: Mapping[str, type[Baseline]]) -> Settings:
    """For these methods, by name, when they all learn from the same batches."""
    if settings.episodes is None and settings.total_steps is None:
        settings = replace(settings, episodes=DEFAULT_EPISODES)

    group_size = settings.group_size or 1
    if settings.batch_episodes > 1 and settings.batch_episodes % group_size:
        raise BadInput(
            f"--batch-episodes must be a multiple of --group-size, and {settings.batch_episodes} "
            f"is none of {group_size}"
        )
    for name, method in methods.items():
        if method.needs_groups and settings.group_size == 1:
            raise BadInput(
                f"--methods {name} compares the episodes of a group, so "
                "--group-size must be at least 2"
            )
        compares = method.needs_batch or method.needs_groups
        if compares and settings.episodes == 1:
            raise BadInput(f"--methods {name} compares episodes, so --episodes must be at least 2")
        if compares and fewest_episodes_in_a_batch(settings) < 2:
            if not settings.batch_steps:
                raise BadInput(
                    f"--methods {name} compares the episodes of a batch, so it needs "
                    "--batch-episodes or --group-size of at least 2"
                )
            settings = replace(settings, batch_episodes=2)  # or one long episode could fill it
        if method.needs_groups and settings.group_size is None:
            settings = replace(settings, group_size=WHOLE_BATCH)
    return settings


def fewest_episodes_in_a_batch(settings: Settings) -> int:
    return max(settings.batch_episodes, settings.group_size or 1)


def budget(settings: Settings) -> int:
    """The length of a run for its progress bar: in steps if it has a budget of steps."""
    return settings.total_steps or settings.episodes or DEFAULT_EPISODES


def spent_on(batch: list[Episode], settings: Settings) -> int:
    """In the units of `budget`."""
    return sum(episode.steps for episode in batch) if settings.total_steps else len(batch)
