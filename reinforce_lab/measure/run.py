"""What comes of one training run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from reinforce_lab.measure import statistics
from reinforce_lab.plain_values import Config
from reinforce_lab.play.groups import WHOLE_BATCH
from reinforce_lab.play.wrappers import WrapperStatistics

# A curve has one value for each update, unless it is named in one of these two.
PER_EPISODE = ("return", "steps", "advantage_mean", "advantage_std")
FROM_SECOND_UPDATE = ("grad_variance", "grad_variance_without", "loss_variance")
CURVES = (*PER_EPISODE, "update_episode", "loss", "value_loss", *FROM_SECOND_UPDATE)
WHOLE_NUMBERS = ("steps", "update_episode")

Weights = dict[str, Tensor]


def first_update_of(curve_name: str) -> int:
    """The update, counted from 0, at which a curve of updates starts. A variance needs two."""
    return 1 if curve_name in FROM_SECOND_UPDATE else 0


class Probe(TypedDict):
    """The variance ratio at one moment of a run."""

    episode: int
    variance_ratio: float | None  # None where there is no variance without the baseline
    rescales: NotRequired[bool]


class Starts(NamedTuple):
    """A group's episodes share one start and its luck, so averages count them as one."""

    ends: np.ndarray  # the last episode of each start, counted from 1
    returns: np.ndarray  # the mean of its episodes


class Scene(TypedDict, total=False):
    """One episode, as the run's baseline saw it. A run that was read from a CSV has none."""

    episode: int
    returns: Tensor
    values: Tensor
    advantages: Tensor
    # On CartPole:
    after: int  # the episode after which the policy and the baseline were frozen
    angle: Tensor
    map_states: Tensor  # states that the policy visited,
    map_returns: Tensor  # the return that followed each,
    map_values: Tensor  # and the baseline's value of each
    map_step: int  # at this step


class Behaviour(TypedDict, total=False):
    """What the trained networks gave for a few steps of the last batch."""

    states: Tensor
    actions: Tensor
    log_probs: Tensor
    first_states: Tensor  # of one episode,
    values: Tensor  # and the critic's values of those


@dataclass
class Run:
    """docs/reference.md describes the fields, under "Run files"."""

    method: str
    seed: int
    settings: Config
    curves: dict[str, np.ndarray] = field(repr=False)
    stored_probes: list[Probe] = field(default_factory=list, repr=False)  # see `probes`
    probe_sample: Tensor = field(default_factory=lambda: torch.empty(0, 2), repr=False)
    policy: Weights = field(default_factory=dict, repr=False)
    baseline: Weights = field(default_factory=dict, repr=False)
    note: str = ""
    reward_threshold: float | None = None
    wrappers: WrapperStatistics = field(default_factory=list, repr=False)
    scene: Scene = field(default_factory=lambda: Scene(), repr=False)
    behaviour: Behaviour = field(default_factory=lambda: Behaviour(), repr=False)
    rescales: bool = False  # the variance ratio is not comparable
    code: str = ""  # the digest of the code that trained it, if it was saved
    finished: bool = True  # and not cut short by Ctrl-C
    method_class: type | None = field(default=None, repr=False)  # if `train` was given one; unsaved

    @property
    def own_curves(self) -> list[str]:
        return [name for name in self.curves if name not in CURVES]

    @property
    def window_ratios(self) -> np.ndarray:
        """One for each update from the second on. NaN where there is no variance to divide by."""
        without = self.curves["grad_variance_without"]
        with_baseline = self.curves["grad_variance"][: len(without)]
        return with_baseline / np.where(without > 0, without, np.nan)

    @property
    def probes(self) -> list[Probe]:
        """The variance ratio after every `probe_episodes` episodes, and after the last.

        Older files stored their probes, and some of those cannot be derived from the curves.
        """
        was_measured = len(self.curves["grad_variance_without"]) or len(self.probe_sample)
        if self.stored_probes or not was_measured:
            return self.stored_probes
        update_episodes = self.curves["update_episode"]
        intervals_passed = update_episodes // self.settings["probe_episodes"]
        is_probed = np.append(False, np.diff(intervals_passed) > 0)
        is_probed[-1] = True
        ratios = np.append(np.nan, self.window_ratios)  # the first update has none

        probes = []
        episodes = update_episodes[is_probed].tolist()
        for episode, ratio in zip(episodes, ratios[is_probed].tolist(), strict=True):
            probe = Probe(episode=episode, variance_ratio=None, rescales=self.rescales)
            if not math.isnan(ratio):
                probe["variance_ratio"] = 0.0 if ratio < statistics.ROUNDING else ratio
            probes.append(probe)
        return probes

    def by_start(self, episodes: int | None = None) -> Starts:
        """Of the first so many episodes, or of all. Without groups, every episode is a start."""
        returns = self.curves["return"][:episodes]
        group_size = self.settings.get("group_size")
        if group_size == WHOLE_BATCH:
            ends = self.curves["update_episode"]
        else:
            ends = np.arange(0, len(returns), group_size or 1)[1:]
        ends = np.append(ends[ends < len(returns)], len(returns))
        firsts = np.append(0, ends[:-1])
        return Starts(ends, np.add.reduceat(returns, firsts) / (ends - firsts))

    def improving(self) -> slice:
        """The episodes, counted from 0, in which the policy improves."""
        starts = self.by_start()
        span = statistics.improving(starts.returns)
        episodes_before = np.append(0, starts.ends)
        return slice(int(episodes_before[span.start]), int(episodes_before[span.stop]))

    def episodes_of(self, name: str) -> np.ndarray:
        """The episode, counted from 1, at which each value of a curve was taken."""
        count = len(self.curves[name])
        if name in PER_EPISODE:
            return np.arange(1, count + 1)
        first = first_update_of(name)
        return self.curves["update_episode"][first : first + count]


def as_arrays(curves: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """Every standard curve is there afterwards, if only as an empty array."""
    arrays = {}
    for name in dict.fromkeys([*CURVES, *curves]):
        dtype = np.int64 if name in WHOLE_NUMBERS else np.float64
        arrays[name] = np.asarray(curves.get(name, ()), dtype)
    return arrays
