"""Collect the frames of a replay, and write replays as GIFs that play in real time."""

import io
import math
import zlib
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from reinforce_lab.files import atomic

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

PANEL_WIDTH, HEADER_HEIGHT, GAP = 400, 52, 8
MOST_PIXELS = 1_000_000  # of one GIF frame, however many panels it has
MOST_FRAMES = 1024
MOST_BYTES = 2_000_000
SHORTEST_DELAY_MS = 20  # browsers stretch a shorter delay to 100 ms
LONGEST_DELAY_MS = 655_350  # the format's limit
HOLD_MS = 1000


class Frame(NamedTuple):
    step: int
    total_reward: float
    size: tuple[int, int]
    pixels: bytes  # compressed: a raw CartPole replay takes 200 MB


@dataclass
class Replay:
    title: str
    colour: str
    fps: float  # steps per second of real time
    frames: list[Frame] = field(default_factory=list)
    stride: int = 1  # steps between frames; the last frame is always kept

    def wants(self, step: int) -> bool:
        return step % self.stride == 0

    def add(self, step: int, total_reward: float, rendered: Any) -> None:
        if len(self.frames) == MOST_FRAMES:
            self.frames, self.stride = self.frames[::2], self.stride * 2
        image = to_image(rendered)
        self.frames.append(Frame(step, total_reward, image.size, zlib.compress(image.tobytes(), 1)))

    def panel(self, step: int) -> Image.Image:
        """The picture at this step, or the last one if the episode has ended by then."""
        frame = self.frames[bisect_right(self.frames, step, key=lambda each: each.step) - 1]
        width, height = frame.size
        panel = Image.new("RGB", (PANEL_WIDTH, HEADER_HEIGHT + height), "white")
        scene = Image.frombytes("RGB", frame.size, zlib.decompress(frame.pixels))
        panel.paste(scene, ((PANEL_WIDTH - width) // 2, HEADER_HEIGHT))
        draw = ImageDraw.Draw(panel)
        draw.rectangle((0, 0, PANEL_WIDTH, 26), fill=self.colour)
        draw.text((8, 4), self.title, fill="white", font=font("DejaVuSans-Bold"))
        ended = "  ended" if frame is self.frames[-1] else ""
        status = f"step {frame.step:<4} return {frame.total_reward:.5g}{ended}"
        draw.text((8, 31), status, fill="black", font=font("DejaVuSansMono"))
        return panel


@cache
def font(name: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"), 16)


def to_image(rendered: Any) -> Image.Image:
    if np.ndim(rendered) not in (2, 3):
        raise TypeError(f"render() gave {type(rendered).__name__}, not an image")
    pixels = np.asarray(rendered)
    if pixels.dtype.kind in "fb" and pixels.max() <= 1:
        pixels = pixels * 255
    image = Image.fromarray(pixels.astype(np.uint8)).convert("RGB")
    return ImageOps.contain(image, (PANEL_WIDTH, PANEL_WIDTH), Image.Resampling.BOX)


def side_by_side(replays: list[Replay], step: int, most_pixels: int) -> Image.Image:
    columns = len(replays) if len(replays) <= 3 else math.ceil(math.sqrt(len(replays)))
    rows = math.ceil(len(replays) / columns)
    width, height = PANEL_WIDTH + GAP, HEADER_HEIGHT + replays[0].frames[0].size[1] + GAP
    sheet = Image.new("RGB", (columns * width - GAP, rows * height - GAP), "white")
    for index, replay in enumerate(replays):
        sheet.paste(replay.panel(step), (index % columns * width, index // columns * height))
    scale = math.sqrt(most_pixels / (sheet.width * sheet.height))
    return ImageOps.scale(sheet, scale) if scale < 1 else sheet


def timeline(last_step: int, stride: int, fps: float) -> tuple[list[int], list[int]]:
    """The steps to show, and for how many milliseconds each."""
    shortest = math.ceil(fps * SHORTEST_DELAY_MS / 1000)
    stride *= math.ceil(shortest / stride)
    steps = [0, *range(stride, last_step - shortest + 1, stride), last_step]
    # Delays come in units of 10 ms. Rounding the clock, and not each delay, avoids drift.
    clock = [10 * math.floor(100 * step / fps + 0.5) for step in steps]
    delays = [end - start for start, end in pairwise(clock)]
    return steps, [*np.clip(delays, SHORTEST_DELAY_MS, LONGEST_DELAY_MS).tolist(), HOLD_MS]


def encode(replays: list[Replay], steps: list[int], delays: list[int], most_pixels: int) -> bytes:
    # With one palette for all frames, nothing flickers and only what moves is stored.
    sampled = [*steps[:: len(steps) // 12 + 1], steps[-1]]
    strip = np.vstack([np.array(side_by_side(replays, step, most_pixels)) for step in sampled])
    palette = Image.fromarray(strip).quantize(64, Image.Quantize.MAXCOVERAGE)
    first, *rest = (
        side_by_side(replays, step, most_pixels).quantize(palette=palette, dither=Image.Dither.NONE)
        for step in steps
    )
    gif = io.BytesIO()
    first.save(gif, "GIF", save_all=True, append_images=rest, duration=delays, loop=0)
    return gif.getvalue()


def write_gif(path: Path, replays: list[Replay]) -> None:
    """A busy scene gives up frames, and then pixels, to stay small. Its speed never changes."""
    last_step = max(replay.frames[-1].step for replay in replays)
    stride, most_pixels = max(replay.stride for replay in replays), MOST_PIXELS
    while True:
        steps, delays = timeline(last_step, stride, replays[0].fps)
        gif = encode(replays, steps, delays, most_pixels)
        if len(gif) < MOST_BYTES:
            break
        if len(steps) > 12:
            stride *= len(gif) // MOST_BYTES + 1
        else:
            most_pixels //= 2
    with atomic(path) as temporary:
        temporary.write_bytes(gif)
