"""Changed versions of pictures, as augmenting exports and video clips hold them."""

import math
import random

from PIL import Image, ImageEnhance, ImageOps


def mirrored(image: Image.Image, _chance: random.Random) -> Image.Image:
    return ImageOps.mirror(image)


def turned(image: Image.Image, chance: random.Random) -> Image.Image:
    """By any angle, with black corners."""
    return image.rotate(chance.uniform(0, 360), Image.Resampling.BILINEAR)


def cropped(image: Image.Image, chance: random.Random) -> Image.Image:
    width, height = (side * chance.uniform(0.7, 0.85) for side in image.size)
    left, top = chance.uniform(0, image.width - width), chance.uniform(0, image.height - height)
    return image.resize(image.size, box=(left, top, left + width, top + height))


def tilted(image: Image.Image, chance: random.Random) -> Image.Image:
    """Turned a little, and cropped so that no corner is empty."""
    angle = chance.uniform(8, 20)
    margin = (1 - 1 / (1 + 1.2 * math.sin(math.radians(angle)))) / 2
    image = image.rotate(chance.choice([-angle, angle]), Image.Resampling.BICUBIC)
    return image.crop(tuple(side * at for at in (margin, 1 - margin) for side in image.size))


def relit(image: Image.Image, chance: random.Random) -> Image.Image:
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = change(image).enhance(chance.uniform(0.65, 1.35))
    return image


def mixed(image: Image.Image, chance: random.Random) -> Image.Image:
    return relit(tilted(mirrored(image, chance), chance), chance)


CHANGES = (mirrored, turned, cropped, tilted, relit, mixed)


def panned(image: Image.Image, frames: int) -> list[Image.Image]:
    """A window of 60% of each side, moving from one corner to the other."""
    width, height = 0.6 * image.width, 0.6 * image.height
    steps = (0.4 * frame / (frames - 1) for frame in range(frames))
    corners = ((image.width * step, image.height * step) for step in steps)
    return [image.crop((left, top, left + width, top + height)) for left, top in corners]
