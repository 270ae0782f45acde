"""PNG, TIFF and PNM pictures with more than 8 bits a channel."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
from PIL import Image, ImageFile, ImageOps, TiffImagePlugin

from nearkin.images.depth import FULL_WHITE

Opener = Callable[[], AbstractContextManager[ImageFile.ImageFile]]

_MAX_SAMPLE_VALUE = 281  # a TIFF tag
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def is_deep(image: ImageFile.ImageFile) -> bool:
    """For an image that is not yet loaded."""
    return image.mode.startswith("I") or _raw_mode(image)[:-1] in ("RGB;16", "RGBX;16", "RGBA;16", "LA;16")


def _raw_mode(image: ImageFile.ImageFile) -> str:
    """Pillow's name for the layout of a pixel in the file."""
    arguments = image.tile[0].args if image.tile else None
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def declared_white_level(image: ImageFile.ImageFile, content: bytes) -> int | None:
    """None where the file does not say how many of its 16 bits are used."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        bits = max(image.tag_v2[TiffImagePlugin.BITSPERSAMPLE])
        most = int(np.max(image.tag_v2.get(_MAX_SAMPLE_VALUE, 2**bits - 1)))
        return most if 0 < most < FULL_WHITE else None
    # A PNG that states its significant bits is stretched to 16, and Pillow stretches a PNM itself.
    if image.format == "PNG":
        return FULL_WHITE if b"sBIT" in content[: content.find(b"IDAT")] else None
    return None if b"65535" in content[: image.tile[0].offset] else FULL_WHITE


def deep_values(opened: Opener) -> tuple[np.ndarray, np.ndarray | None]:
    """The upright (height, width, 1 or 3) values as the file has them, and any opacity, from 0 to 1."""
    with opened() as image:
        mode, high = _raw_mode(image), ImageOps.exif_transpose(image)
    if high.mode.startswith("I"):
        values = np.atleast_3d(grey_with_opacity(high)).astype(np.uint16)
    elif mode == "LA;16B":
        values = _decoded_as(opened, "RGBA").view(">u2").astype(np.uint16)
    else:
        # Pillow keeps only the high byte of a colour. In the other byte order, it keeps the low one.
        low = _decoded_as(opened, mode[:-1] + _OTHER_BYTE_ORDER[mode[-1]])
        values = np.asarray(high).astype(np.uint16) << 8 | low
    if values.shape[2] in (1, 3):
        return values, None
    return values[..., :-1], values[..., -1:] / (values[..., -1].max() or 1)


def _decoded_as(opened: Opener, raw_mode: str) -> np.ndarray:
    with opened() as image:
        image.tile = [
            tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)
            for tile in image.tile
        ]
        return np.asarray(ImageOps.exif_transpose(image))


def grey_with_opacity(image: Image.Image) -> np.ndarray:
    """A 16-bit grey image, with a second channel if a level is transparent. Pillow would make it bytes."""
    grey = np.asarray(image)
    grey = grey.astype(grey.dtype.newbyteorder("="), copy=False)
    if not image.has_transparency_data:
        return grey
    return np.dstack([grey, (grey != image.info["transparency"]) * grey.max()])
