"""Draw the frames of the GIFs: one replay with its strip, or many replays side by side."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from reinforce_lab.report.pictures import Picture, Size

WIDTH, HEADER, GAP, STRIP = 480, 54, 4, 150
TALLEST = 380  # of a policy's scene, or of its grid of replays
LARGEST = WIDTH, TALLEST
GREY, LINE, STOPPED = "#555555", "#CCCCCC", "#B3261E"


class Frame(NamedTuple):
    step: int
    score: float
    picture: Picture


@dataclass
class Replay:
    frames: list[Frame] = field(default_factory=list)  # from step 0 to the last, with gaps
    ending: str = ""  # "fell", "off the track", "terminated" or "time limit"

    def at(self, step: int) -> Frame:
        return self.frames[bisect_right(self.frames, step, key=lambda frame: frame.step) - 1]

    def stopped(self, step: int) -> bool:
        return step >= self.frames[-1].step and self.ending != "time limit"


@dataclass
class Show:
    """One policy's replays."""

    title: str
    colour: str
    replays: list[Replay]
    returns: np.ndarray  # G_t and b_t of the first replay
    values: np.ndarray | None
    fps: float  # steps per second
    stride: int  # every replay has a frame at each multiple of this, while it lasts

    @property
    def last_step(self) -> int:
        return max(replay.frames[-1].step for replay in self.replays)


@cache
def font(name: str, size: int) -> ImageFont.FreeTypeFont:
    matplotlib = Path(str(find_spec("matplotlib").origin)).parent  # type: ignore[union-attr]
    return ImageFont.truetype(matplotlib / "mpl-data" / "fonts" / "ttf" / f"{name}.ttf", size)


@lru_cache(maxsize=512)
def lettering(text: str, name: str, size: int) -> Image.Image:
    mask = Image.new("L", (math.ceil(font(name, size).getlength(text)) + 1, size + 6))
    ImageDraw.Draw(mask).text((0, 0), text, 255, font(name, size))
    return mask


def write(image: Image.Image, x: int, y: int, text: str, colour: str, size: int = 15) -> int:
    """In a fixed width, a letter at a time: most frames then shape no text. Returns its end."""
    for letter in text:
        if letter != " ":
            image.paste(colour, (x, y), lettering(letter, "DejaVuSansMono", size))
        x += round(0.6 * size)
    return x


def headed(show: Show, height: int, status: str) -> Image.Image:
    panel = Image.new("RGB", (WIDTH, HEADER + height), "white")
    panel.paste(show.colour, (0, 0, WIDTH, 27))
    panel.paste("white", (8, 4), lettering(show.title, "DejaVuSans-Bold", 16))
    write(panel, 8, 32, status, "black")
    return panel


def fitted(size: Size, width: float, height: float) -> Size:
    scale = min(width / size[0], height / size[1])
    return max(int(size[0] * scale), 1), max(int(size[1] * scale), 1)


def solo(show: Show, step: int) -> Image.Image:
    """The first replay, above G_t, b_t and the gap between them so far."""
    replay = show.replays[0]
    frame = replay.at(step)
    size = fitted(frame.picture.size, *LARGEST)
    ending = replay.ending if frame is replay.frames[-1] else ""
    status = f"step {frame.step:<5}return {frame.score:<8.6g} {ending}"
    panel = headed(show, size[1] + STRIP, status)
    panel.paste(frame.picture.draw(size), ((WIDTH - size[0]) // 2, HEADER))
    panel.paste(strip(show, min(frame.step, len(show.returns) - 1)), (0, HEADER + size[1]))
    return panel


def strip(show: Show, step: int) -> Image.Image:
    draw = ImageDraw.Draw(image := Image.new("RGB", (WIDTH, STRIP), "white"))
    returns, values = show.returns, show.returns * 0 if show.values is None else show.values
    low, high = min(returns.min(), values.min(), 0), max(returns.max(), values.max(), 0)
    left, right, top, bottom = 60, WIDTH - 10, 34, STRIP - 22
    shown = np.unique(np.append(np.arange(0, step, len(returns) // WIDTH + 1), step))
    x = left + shown * (right - left) / max(len(returns) - 1, 1)

    def points(series: np.ndarray) -> list[tuple[float, float]]:
        y = bottom - (series[shown] - low) * (bottom - top) / (high - low or 1)
        return list(zip(x.tolist(), y.tolist(), strict=True))

    draw.rectangle((left, top, right, bottom), outline=LINE)
    end = write(image, 8, 8, f"G {returns[step]:<11.4g}", GREY)
    if show.values is not None:
        tint = tuple((part + 3 * 255) // 4 for part in ImageColor.getrgb(show.colour))
        draw.polygon(points(returns) + points(values)[::-1], tint)
        draw.line(points(values), show.colour, 5)  # wide, so that it shows where G_t lies on it
        end = write(image, end, 8, f"b {values[step]:<11.4g}", show.colour)
        digits = 3 - math.floor(math.log10(high - low or 1))  # further ones are rounding
        gap = round(float(returns[step] - values[step]), digits) + 0.0
        write(image, end, 8, f"gap G − b {gap:+.4g}", "black")
    draw.line(points(returns), GREY, 2)
    for level, y in (high, top - 6), (low, bottom - 8):
        write(image, 0, y, f"{level:>8.4g}", GREY, 12)
    write(image, left, bottom + 3, "step 0", GREY, 12)
    write(image, right - 56, bottom + 3, f"{len(returns):>8}", GREY, 12)
    return image


def tiles(size: Size, count: int) -> tuple[int, Size]:
    """The number of columns that gives the largest tiles, and their size."""
    sizes = {
        columns: fitted(size, WIDTH / columns - GAP, TALLEST / math.ceil(count / columns) - GAP)
        for columns in range(1, count + 1)
    }
    return max(sizes.items(), key=lambda item: item[1])


def crowd(show: Show, step: int) -> Image.Image:
    """All of a policy's replays. Those that have stopped are shaded, and say when."""
    if step < show.last_step:
        step -= step % show.stride  # so that all of them show the same moment
    replays, frames = show.replays, [replay.at(step) for replay in show.replays]
    columns, (width, height) = tiles(frames[0].picture.size, len(replays))
    going, mean = sum(not each.stopped(step) for each in replays), fmean(f.score for f in frames)
    status = f"step {max(frame.step for frame in frames):<5}{going:>2}/{len(replays)} going"
    status += f"  mean return {mean:.4g}"
    panel = headed(show, math.ceil(len(replays) / columns) * (height + GAP), status)
    margin = (WIDTH - columns * (width + GAP) + GAP) // 2
    for index, (replay, frame) in enumerate(zip(replays, frames, strict=True)):
        ending = replay.ending if frame is replay.frames[-1] else ""
        at = margin + index % columns * (width + GAP), HEADER + index // columns * (height + GAP)
        panel.paste(tile(frame, ending, (width, height)), at)
    return panel


@lru_cache(maxsize=256)  # a replay that has ended shows the same tile from then on
def tile(frame: Frame, ending: str, size: Size) -> Image.Image:
    image = frame.picture.draw(size)
    stopped, failed = ending not in ("", "time limit"), ending in ("fell", "off the track")
    if stopped:
        image = Image.blend(image, Image.new("RGB", size, "#F2B8B5" if failed else LINE), 0.6)
    if ending:
        label = f"{ending} at {frame.step}" if stopped and size[0] > 150 else ending
        image.paste("white", (0, 0, 7 * len(label) + 6, 17))
        write(image, 3, 1, label, STOPPED if failed else "black", 12)
    ImageDraw.Draw(image).rectangle((0, 0, size[0] - 1, size[1] - 1), outline=LINE)
    return image


def side_by_side(shows: list[Show], step: int) -> Image.Image:
    panels = [crowd(show, step) for show in shows]
    columns = len(shows) if len(shows) <= 3 else math.ceil(math.sqrt(len(shows)))
    width, height = WIDTH + 4 * GAP, max(panel.height for panel in panels) + 2 * GAP
    size = columns * width - 4 * GAP, math.ceil(len(shows) / columns) * height - 2 * GAP
    sheet = Image.new("RGB", size, "white")
    for index, panel in enumerate(panels):
        sheet.paste(panel, (index % columns * width, index // columns * height))
    return sheet
