"""Degenerate frames and edited photos, as descriptions that can be rendered to pixels."""

import io
from dataclasses import dataclass, field, fields
from typing import Literal

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from ssdgate.images.picture import Picture, Size, picture_of, width_by_height
from ssdgate.images.scenes import Colour, Shape

_LONGEST_SIDE = 640


@dataclass(frozen=True)
class Frame:
    colour: Colour
    pattern: Literal["flat", "rows", "columns", "noise"] = "flat"
    other: Colour = (0, 0, 0)
    period: int = 1  # of the stripes, in pixels; or the seed of the noise
    size: Size = (1, 1)

    def __str__(self) -> str:
        if self.pattern == "flat":
            return f"a flat frame of {self.colour}"
        return f"{width_by_height(self.size)} {self.pattern} of {self.colour} and {self.other}"

    def picture(self, name: str) -> Picture:
        rows, columns = np.indices(self.size)[..., None] // self.period % 2
        if self.pattern == "noise":
            blend = np.random.RandomState(self.period).uniform(size=(*self.size, 3))
        else:
            blend = {"rows": rows, "columns": columns}.get(self.pattern, 0 * rows)
        pixels = np.rint((1 - blend) * self.colour + blend * self.other).astype(np.uint8)
        return picture_of(name, Image.fromarray(pixels))


@dataclass(frozen=True)
class Edit:
    photo: Picture = field(repr=False)
    crop: tuple[int, int, int, int] = (0, 0, 0, 0)  # per cent off the top, left, bottom, right
    flip: bool = False
    exposure: int = 0  # in half stops
    blur: int = 0
    jpeg_loss: int = 0  # 100 minus the JPEG quality
    paste: Shape | None = None  # where a copy of the whole photo goes

    def __str__(self) -> str:
        made = (f.name for f in fields(self)[1:] if getattr(self, f.name) != f.default)
        return f"{self.photo.name} with {', '.join(made).replace('_', ' ') or 'no edit'}"

    def picture(self, name: str) -> Picture:
        scale = min(_LONGEST_SIDE / max(self.photo.size), 1)
        height, width = (max(round(side * scale), 8) for side in self.photo.size)
        image = whole = Image.fromarray(self.photo.pixels((height, width)))
        sides = (height, width) * 2
        if self.paste:
            top, left, bottom, right = np.multiply(self.paste.box, sides).astype(int).tolist()
            image = whole.copy()
            image.paste(whole.resize((max(right - left, 1), max(bottom - top, 1))), (left, top))
        top, left, bottom, right = (np.multiply(self.crop, sides) // 100).tolist()
        image = image.crop((left, top, width - right, height - bottom))
        image = ImageOps.mirror(image) if self.flip else image
        image = ImageEnhance.Brightness(image).enhance(2 ** (self.exposure / 2))
        image = image.filter(ImageFilter.BoxBlur(self.blur)) if self.blur else image
        if self.jpeg_loss:
            image.save(file := io.BytesIO(), "JPEG", quality=100 - self.jpeg_loss)
            image = Image.open(file).convert("RGB")
        return picture_of(name, image)
