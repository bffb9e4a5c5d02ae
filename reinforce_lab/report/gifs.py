"""Write frames as a small GIF that keeps to its playing speed."""

import io
import math
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageOps

MOST_PIXELS = 1_500_000  # of one frame, however many panels it has
MOST_FRAMES = 256
MOST_BYTES = 2_000_000
SHORTEST_DELAY_MS = 20  # browsers stretch a shorter delay to 100 ms
LONGEST_DELAY_MS = 655_350  # the format's limit
HOLD_MS = 1000

Draw = Callable[[int], Image.Image]  # the frame at a step


def first_stride(fps: float) -> int:
    """The fewest steps between two frames at this speed."""
    return math.ceil(fps * SHORTEST_DELAY_MS / 1000)


def doubled_to_fit(stride: int, steps: int, most_frames: int) -> int:
    """Doubling keeps to steps of which a camera already has frames."""
    while steps > stride * most_frames:
        stride *= 2
    return stride


def timeline(last_step: int, stride: int, fps: float) -> tuple[list[int], list[int]]:
    """The steps to show, and for how many milliseconds each."""
    steps = [0, *range(stride, last_step - first_stride(fps) + 1, stride), last_step]
    # Delays come in units of 10 ms. Rounding the clock, and not each delay, avoids drift.
    clock = [10 * math.floor(100 * step / fps + 0.5) for step in steps]
    delays = np.diff(clock).clip(SHORTEST_DELAY_MS, LONGEST_DELAY_MS)
    return steps, [*delays.tolist(), HOLD_MS]


def encode(draw: Draw, steps: list[int], delays: list[int], most_pixels: int) -> bytes:
    def frame(step: int) -> Image.Image:
        image = draw(step)
        scale = math.sqrt(most_pixels / (image.width * image.height))
        return ImageOps.scale(image, scale) if scale < 1 else image

    # With one palette for all frames, nothing flickers and only what moves is stored.
    sampled = [*steps[:: len(steps) // 6 + 1], steps[-1]]
    strip = Image.fromarray(np.vstack([np.array(frame(step)) for step in sampled]))
    palette = strip.quantize(127, Image.Quantize.FASTOCTREE)
    first, *rest = (
        frame(step).quantize(palette=palette, dither=Image.Dither.NONE) for step in steps
    )
    gif = io.BytesIO()
    first.save(gif, "GIF", save_all=True, append_images=rest, duration=delays, loop=0)
    return gif.getvalue()


def gif_of(draw: Draw, last_step: int, fps: float, stride: int = 1) -> bytes:
    """A busy scene gives up frames, and then pixels, to stay small. Its speed never changes."""
    stride = doubled_to_fit(max(stride, first_stride(fps)), last_step, MOST_FRAMES)
    most_pixels = MOST_PIXELS
    while True:
        steps, delays = timeline(last_step, stride, fps)
        gif = encode(draw, steps, delays, most_pixels)
        if len(gif) < MOST_BYTES:
            return gif
        if len(steps) > 12:
            stride *= len(gif) // MOST_BYTES + 1
        else:
            most_pixels //= 2
