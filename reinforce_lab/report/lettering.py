"""Write text on the frames of a GIF, quickly and in the same font on every machine."""

import math
from functools import cache, lru_cache
from importlib.resources import files

from PIL import Image, ImageDraw, ImageFont


@cache
def font(name: str, size: int) -> ImageFont.FreeTypeFont:
    path = files("matplotlib") / "mpl-data" / "fonts" / "ttf" / f"{name}.ttf"
    return ImageFont.truetype(str(path), size)


@lru_cache(maxsize=512)
def mask_of(text: str, font_name: str, size: int) -> Image.Image:
    its_font = font(font_name, size)
    width = math.ceil(its_font.getlength(text)) + 1
    mask = Image.new("L", (width, size + 6))
    ImageDraw.Draw(mask).text((0, 0), text, 255, its_font)
    return mask


def write(image: Image.Image, x: int, y: int, text: str, colour: str, size: int = 15) -> int:
    """Write in a fixed width, and return where the text ends.

    This goes a letter at a time, so that most frames find all their letters in the cache.
    """
    for letter in text:
        if letter != " ":
            image.paste(colour, (x, y), mask_of(letter, "DejaVuSansMono", size))
        x += round(0.6 * size)
    return x
