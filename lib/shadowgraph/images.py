"""Bytes to pictures and back."""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from shadowgraph.errors import InputError

MAX_PIXELS = 64_000_000
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".tif", ".tiff")

# Images come from a remote server, so formats that start an outside program (EPS) stay off.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF")
_MODE_BY_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}


class BadImageError(ValueError):
    pass


def decode(data: bytes) -> Image.Image:
    """An upright picture in L, RGB or, if some of it is transparent, RGBA."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width}x{image.height} is over the limit of {MAX_PIXELS:,} pixels")
        ImageOps.exif_transpose(image, in_place=True)
        return _in_plain_mode(image)
    except Image.UnidentifiedImageError:
        raise BadImageError(f"not an image in one of {', '.join(_FORMATS)}") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadImageError(str(error)) from None


def decode_record(id_: str, data: bytes) -> Image.Image:
    try:
        return decode(data)
    except BadImageError as error:
        raise InputError(f"The image of record '{id_}' can't be read: {error}.") from None


def canonical_bytes(image: Image.Image) -> bytes:
    """Equal for identical pictures. In one mode, so that a grey image equals its RGB copy."""
    return b"%dx%d" % image.size + image.convert("RGBA").tobytes()


def _in_plain_mode(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow's conversion would clip these to white.
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        with_alpha = image.convert("RGBA")
        if with_alpha.getchannel("A").getextrema() != (255, 255):
            return with_alpha
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def to_pixels(image: Image.Image, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """`shape` is (height, width, channels)."""
    height, width, channels = shape
    if image.mode != _MODE_BY_CHANNELS[channels]:
        image = image.convert(_MODE_BY_CHANNELS[channels])
    if image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.LANCZOS)
    return np.asarray(image).reshape(shape)


def decode_all(images: Sequence[bytes], shape: tuple[int, ...]) -> NDArray[np.uint8]:
    pixels_NHWC = np.empty((len(images), *shape), dtype=np.uint8)
    for row, data in enumerate(images):
        pixels_NHWC[row] = to_pixels(decode(data), shape)
    return pixels_NHWC


def from_pixels(pixels: NDArray[np.uint8]) -> Image.Image:
    """(height, width), or (height, width, channels)."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def to_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()
