"""Draw the frames of the GIFs: one replay with its strip, or many replays side by side."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from reinforce_lab.report.lettering import mask_of, write
from reinforce_lab.report.pictures import Picture, Size

# In pixels:
WIDTH = 480
TALLEST = 380  # of a policy's picture, or of its grid of replays
LARGEST = (WIDTH, TALLEST)
HEADER = 54
STRIP = 150
GAP = 4

GREY = "#555555"
LIGHT_GREY = "#CCCCCC"
RED = "#B3261E"
LIGHT_RED = "#F2B8B5"


class Frame(NamedTuple):
    step: int
    score: float
    picture: Picture


@dataclass
class Replay:
    frames: list[Frame]  # from step 0 to the last, with gaps
    ending: str  # "fell", "off the track", "terminated" or "time limit"

    @property
    def last_step(self) -> int:
        return self.frames[-1].step

    @property
    def score(self) -> float:
        return self.frames[-1].score

    def at(self, step: int) -> Frame:
        """The latest frame that is not after this step."""
        return self.frames[bisect_right(self.frames, step, key=lambda frame: frame.step) - 1]

    def ending_at(self, step: int) -> str:
        return self.ending if step >= self.last_step else ""

    def stopped(self, step: int) -> bool:
        return step >= self.last_step and self.ending != "time limit"


@dataclass
class Show:
    """One policy's replays."""

    title: str
    colour: str
    replays: list[Replay]
    returns: np.ndarray  # G_t of the first replay,
    values: np.ndarray | None  # and its b_t
    fps: float  # steps per second
    stride: int  # every replay has a frame at each multiple of this, while it lasts

    @property
    def last_step(self) -> int:
        return max(replay.last_step for replay in self.replays)


class Grid(NamedTuple):
    columns: int
    tile_size: Size


def panel_with_header(show: Show, height: int, status: str) -> Image.Image:
    panel = Image.new("RGB", (WIDTH, HEADER + height), "white")
    panel.paste(show.colour, (0, 0, WIDTH, HEADER // 2))
    panel.paste("white", (8, 4), mask_of(show.title, "DejaVuSans-Bold", 16))
    write(panel, 8, 32, status, "black")
    return panel


def fitted(size: Size, most_width: float, most_height: float) -> Size:
    width, height = size
    scale = min(most_width / width, most_height / height)
    return max(int(width * scale), 1), max(int(height * scale), 1)


def solo(show: Show, step: int) -> Image.Image:
    """The first replay, above G_t, b_t and the gap between them so far."""
    replay = show.replays[0]
    frame = replay.at(step)
    width, height = fitted(frame.picture.size, *LARGEST)
    status = f"step {frame.step:<5}return {frame.score:<8.6g} {replay.ending_at(step)}"
    panel = panel_with_header(show, height + STRIP, status)
    panel.paste(frame.picture.draw((width, height)), ((WIDTH - width) // 2, HEADER))
    last_action = len(show.returns) - 1
    panel.paste(strip(show, min(frame.step, last_action)), (0, HEADER + height))
    return panel


def strip(show: Show, step: int) -> Image.Image:
    """A small chart of G_t and b_t, up to this step."""
    image = Image.new("RGB", (WIDTH, STRIP), "white")
    draw = ImageDraw.Draw(image)
    returns = show.returns
    values = np.zeros_like(returns) if show.values is None else show.values
    low = min(returns.min(), values.min(), 0)
    high = max(returns.max(), values.max(), 0)
    span = high - low or 1

    left = 60
    right = WIDTH - 10
    top = 34
    bottom = STRIP - 22
    stride = len(returns) // WIDTH + 1
    shown = np.append(np.arange(0, step, stride), step)
    x = left + shown * (right - left) / max(len(returns) - 1, 1)

    def points(series: np.ndarray) -> list[tuple[float, float]]:
        y = bottom - (series[shown] - low) * (bottom - top) / span
        return list(zip(x.tolist(), y.tolist(), strict=True))

    draw.rectangle((left, top, right, bottom), outline=LIGHT_GREY)
    text_end = write(image, 8, 8, f"G {returns[step]:<11.4g}", GREY)
    if show.values is not None:
        tint = tuple((part + 3 * 255) // 4 for part in ImageColor.getrgb(show.colour))
        draw.polygon(points(returns) + points(values)[::-1], tint)
        draw.line(points(values), show.colour, 5)  # wide, so that it shows where G_t lies on it
        text_end = write(image, text_end, 8, f"b {values[step]:<11.4g}", show.colour)
        decimals = 3 - math.floor(math.log10(span))  # further ones are rounding
        gap = round(float(returns[step] - values[step]), decimals)
        write(image, text_end, 8, f"gap G − b {gap:+z.4g}", "black")
    draw.line(points(returns), GREY, 2)
    write(image, 0, top - 6, f"{high:>8.4g}", GREY, 12)
    write(image, 0, bottom - 8, f"{low:>8.4g}", GREY, 12)
    write(image, left, bottom + 3, "step 0", GREY, 12)
    write(image, right - 56, bottom + 3, f"{len(returns):>8}", GREY, 12)
    return image


def grid_for(size: Size, count: int) -> Grid:
    """The grid that gives this many pictures the largest tiles."""
    grids = []
    for columns in range(1, count + 1):
        rows = math.ceil(count / columns)
        grids.append(Grid(columns, fitted(size, WIDTH / columns - GAP, TALLEST / rows - GAP)))
    return max(grids, key=lambda grid: grid.tile_size)


def crowd(show: Show, step: int) -> Image.Image:
    """All of a policy's replays. Those that have stopped are shaded, and say when."""
    if step < show.last_step:
        step -= step % show.stride  # so that all of them show the same moment
    frames = [replay.at(step) for replay in show.replays]
    latest = max(frame.step for frame in frames)
    going = sum(not replay.stopped(step) for replay in show.replays)
    mean = fmean(frame.score for frame in frames)
    status = f"step {latest:<5}{going:>2}/{len(frames)} going  mean return {mean:.4g}"

    grid = grid_for(frames[0].picture.size, len(frames))
    width, height = grid.tile_size
    rows = math.ceil(len(frames) / grid.columns)
    panel = panel_with_header(show, rows * (height + GAP), status)
    margin = (WIDTH - grid.columns * (width + GAP) + GAP) // 2
    for place, (replay, frame) in enumerate(zip(show.replays, frames, strict=True)):
        row, column = divmod(place, grid.columns)
        corner = (margin + column * (width + GAP), HEADER + row * (height + GAP))
        panel.paste(tile(frame, replay.ending_at(step), grid.tile_size), corner)
    return panel


@lru_cache(maxsize=256)  # a replay that has ended shows the same tile from then on
def tile(frame: Frame, ending: str, size: Size) -> Image.Image:
    image = frame.picture.draw(size)
    width, height = size
    stopped = ending not in ("", "time limit")
    failed = ending in ("fell", "off the track")
    if stopped:
        shade = Image.new("RGB", size, LIGHT_RED if failed else LIGHT_GREY)
        image = Image.blend(image, shade, 0.6)
    if ending:
        label = f"{ending} at {frame.step}" if stopped and width > 150 else ending
        image.paste("white", (0, 0, 7 * len(label) + 6, 17))
        write(image, 3, 1, label, RED if failed else "black", 12)
    ImageDraw.Draw(image).rectangle((0, 0, width - 1, height - 1), outline=LIGHT_GREY)
    return image


def side_by_side(shows: list[Show], step: int) -> Image.Image:
    panels = [crowd(show, step) for show in shows]
    columns = len(shows) if len(shows) <= 3 else math.ceil(math.sqrt(len(shows)))
    rows = math.ceil(len(shows) / columns)
    width = WIDTH + 4 * GAP
    height = max(panel.height for panel in panels) + 2 * GAP
    sheet = Image.new("RGB", (columns * width - 4 * GAP, rows * height - 2 * GAP), "white")
    for place, panel in enumerate(panels):
        row, column = divmod(place, columns)
        sheet.paste(panel, (column * width, row * height))
    return sheet
