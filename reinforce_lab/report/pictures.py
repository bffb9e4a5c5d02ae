"""A picture of an environment at one step, kept small until it is drawn."""

import math
import zlib
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from PIL import Image, ImageDraw

Size = tuple[int, int]


class Pixels(NamedTuple):
    """What `render()` gave, compressed."""

    size: Size
    data: bytes

    def draw(self, size: Size) -> Image.Image:
        image = Image.frombytes("RGB", self.size, zlib.decompress(self.data))
        return image.resize(size, Image.Resampling.BOX)


class Pose(NamedTuple):
    """CartPole, drawn flat and bold so that ten fit side by side, and far sooner than rendered."""

    position: float  # in half-lengths of the track
    angle: float
    pole: float  # its length, in the same units
    size: Size = (480, 136)

    def draw(self, size: Size) -> Image.Image:
        # Drawing at twice the size and then halving it smooths the edges.
        image = Image.new("RGB", (2 * size[0], 2 * size[1]), "white")
        draw = ImageDraw.Draw(image)
        middle = image.width / 2
        unit = 0.45 * image.width  # half of the track
        x = middle + self.position * unit
        y = 0.84 * image.height

        draw.line((middle - unit, y, middle + unit, y), "#888888", 2)
        for edge in (middle - unit, middle + unit):
            draw.line((edge, y - 0.03 * unit, edge, y + 0.03 * unit), "#888888", 2)
        cart = (x - 0.1 * unit, y - 0.04 * unit, x + 0.1 * unit, y + 0.04 * unit)
        draw.rectangle(cart, "#222222")
        tip_x = x + self.pole * unit * math.sin(self.angle)
        tip_y = y - self.pole * unit * math.cos(self.angle)
        draw.line((x, y, tip_x, tip_y), "#B8793C", round(0.04 * unit))
        return image.reduce(2)


Picture = Pixels | Pose


def picture_of(env: gym.Env, largest: Size) -> Picture:
    core = env.unwrapped
    if isinstance(core, CartPoleEnv) and type(core).render is CartPoleEnv.render:
        position, _, angle, _ = np.asarray(core.state, float).tolist()
        pole = min(2 * core.length / core.x_threshold, 0.5)
        return Pose(position / core.x_threshold, angle, pole)
    rendered = env.render()
    pixels = np.asarray(rendered)
    if pixels.ndim not in (2, 3):
        raise NotImplementedError(f"render() gave {type(rendered).__name__}, not an image")
    runs_from_0_to_1 = pixels.dtype.kind in "fb" and pixels.max() <= 1
    if runs_from_0_to_1:
        pixels = pixels * 255
    image = Image.fromarray(np.ascontiguousarray(pixels, np.uint8)).convert("RGB")
    image.thumbnail(largest, Image.Resampling.BOX, reducing_gap=1)
    return Pixels(image.size, zlib.compress(image.tobytes(), 1))
