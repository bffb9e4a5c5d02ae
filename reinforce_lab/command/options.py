"""The flags of the two commands, apart from the settings of a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from reinforce_lab.measure.algorithm import REFERENCE
from reinforce_lab.settings import SEEDS, Range

FIGURE_FORMATS = ("png", "pdf", "svg")


@dataclass
class SharedOptions:
    methods: Annotated[tuple[str, ...], arg(metavar="NAME ...")] = (REFERENCE, "baseline")
    """any of the methods above, or module:Class of your own"""
    workers: Annotated[int | None, Range(1, 256)] = None  # processes; None takes the usable cores
    output_dir: Path = Path("output")  # reports that are in the way move to earlier/ in it

    def __post_init__(self) -> None:
        self.typed: list[str] = []  # the names of all the flags that were typed

    def after_interrupt(self) -> str:
        return "If you repeat the command, it reuses them, and trains the others from their start."


@dataclass
class Options(SharedOptions):
    """Train REINFORCE with and without a baseline, and compare return and variance."""

    seed: Annotated[int, SEEDS] = 0  # runs use seed, seed+1, ...
    num_seeds: Annotated[int, Range(1, 1000)] = 10  # runs per method
    target_return: float | None = None  # also report when the moving average first reaches this
    figure_format: Annotated[tuple[str, ...], arg(metavar="png pdf svg")] = ("png",)  # one or more
    sweep: Annotated[tuple[str, ...] | None, arg(metavar="NAME V1 V2 ...")] = None
    """repeat the experiment for each value of one flag, as in: --sweep lr 5e-4 2e-3"""
    tune: bool = False  # then train each method at its best value of the sweep, on further seeds
    against: str | None = None  # pair the other methods with this one, as well as with vanilla
    eval_episodes: Annotated[int, Range(0, 10**7)] = 0  # of each trained policy, sampled and greedy
    resume: bool = False  # reuse finished runs that today's code repeats
    audit: Annotated[int, Range(0, 10**8)] = 0
    """measure each method's bias and noise on this many episodes of the first one's policy"""
    compare: Annotated[tuple[Path, ...] | None, arg(metavar="DIR DIR ...")] = None
    """report on finished output folders together, without training"""

    def after_interrupt(self) -> str:
        if self.audit or self.compare:
            return "This command saves none of its own, so it would start afresh."
        return "With --resume, the command reuses them, and trains the others from their start."


@dataclass
class ReplayOptions(SharedOptions):
    """Replay trained policies as GIFs."""

    seed: Annotated[int | None, SEEDS] = None  # None is 0, or the first --policy file's
    policy: tuple[Path, ...] | None = None  # run files to replay, in place of training
    replays: Annotated[int, Range(1, 100)] = 10  # episodes of each policy in the comparison
    greedy: bool = False  # take the likeliest action, and do not sample
    speed: Annotated[float, Range(0.01, 1000)] = 1.0  # of the GIFs; 1 is real time
