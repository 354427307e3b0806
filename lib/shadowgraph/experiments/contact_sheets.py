"""Many small pictures with captions, as one PNG."""

from collections.abc import Sequence
from dataclasses import dataclass

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from shadowgraph import images
from shadowgraph.records import Floats

_SIDE, _GAP, _LINE = 112, 10, 14
_MOST_CHARACTERS = 19
_BEHIND_TRANSPARENT, _INK, _RED = "#8fa9b8", "#1f2430", "#b3261e"


@dataclass(frozen=True)
class Tile:
    pixels_HWC: NDArray[np.uint8]
    captions: list[str]
    wrong: bool = False


def heat_map(values_HW: Floats) -> NDArray[np.uint8]:
    return np.asarray(matplotlib.colormaps["inferno"](values_HW / max(values_HW.max(), 1e-30), bytes=True))[..., :3]


def contact_sheet(tiles: Sequence[Tile], across: int) -> bytes:
    width, height = _SIDE + _GAP, _SIDE + _GAP + _LINE * max(len(tile.captions) for tile in tiles)
    sheet = Image.new("RGB", (across * width + _GAP, -(-len(tiles) // across) * height + _GAP), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(_LINE - 3)
    for position, tile in enumerate(tiles):
        left, top = _GAP + position % across * width, _GAP + position // across * height
        picture = images.from_pixels(tile.pixels_HWC).convert("RGBA")
        scale = _SIDE / max(picture.size)
        size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
        picture = picture.resize(size, Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.LANCZOS)
        sheet.paste(Image.alpha_composite(Image.new("RGBA", size, _BEHIND_TRANSPARENT), picture), (left, top))
        for line, caption in enumerate(tile.captions):
            place = left, top + _SIDE + 1 + line * _LINE
            draw.text(place, _fitted(caption), _RED if tile.wrong else _INK, font)
    return images.to_png(sheet)


def _fitted(caption: str) -> str:
    caption = " ".join(caption.split())
    return caption if len(caption) <= _MOST_CHARACTERS else f"{caption[:9]}..{caption[-8:]}"
