"""One picture or text bitmap, as pixels of a given shape and scale."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFile, ImageOps, TiffImagePlugin

from nearkin.images import deep_pixels
from nearkin.images.depth import BYTE_WHITE, FULL_WHITE, guess_white_level, rescaled
from nearkin.images.pixels import resized, with_channels
from nearkin.io import limits
from nearkin.io.errors import DataError

LONGEST_SCAN = 800
_FORMATS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]
_ORIENTATION, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)
_SUBFILE_TYPE, _PREVIEW_OR_MASK = 254, 0b101  # a TIFF tag, and its bits for a picture that is no page
_CHECKED_FRAMES = 16
_PNG_METADATA = re.compile(rb"eXIf|exif\0|XML:com\.adobe\.xmp")


def _is_bitmap(name: str, content: bytes) -> bool:
    return name.lower().endswith(".txt") or content[:1] in (b"0", b"1")


class Measures(NamedTuple):
    shape: tuple[int, ...]  # (height, width), with a third number for colour
    is_deep: bool  # whether it has more than 8 bits a channel


def measure(name: str, content: bytes) -> Measures:
    """Most pictures are not decoded for this."""
    if _is_bitmap(name, content):
        return Measures(_bitmap(name, content).shape, False)
    with _opened(name, content) as image:
        is_deep, size = deep_pixels.is_deep(image), image.size[::-1]
        # Pillow turns a TIFF's size itself, and decodes a whole PNG in search of its orientation.
        may_turn = _PNG_METADATA.search(content) if image.format == "PNG" else image.format != "TIFF"
        if may_turn and image.getexif().get(_ORIENTATION) in _QUARTER_TURNS:
            size = size[::-1]
        return Measures(size if Image.getmodebase(image.mode) == "L" else (*size, 3), is_deep)


def own_white_level(name: str, content: bytes) -> int:
    """For a 16-bit picture: what it declares, or else what its values show."""
    with _opened(name, content) as image:
        declared = deep_pixels.declared_white_level(image, content)
    return declared or guess_white_level(deep_pixels.deep_values(partial(_opened, name, content))[0])


def decode(name: str, content: bytes, shape: tuple[int, ...], white: int | None) -> np.ndarray:
    """`white` is the schema's white level. Above 255 the pixels are uint16, and otherwise bytes."""
    if _is_bitmap(name, content):
        bitmap = _bitmap(name, content)
        if bitmap.shape != shape:
            raise DataError(
                f"{name} has {len(bitmap)} lines of {bitmap.shape[1]} digits, but the other images have the "
                f"shape {shape}. It may be cut off."
            )
        return bitmap
    image = _upright(name, content, white)
    if isinstance(image, np.ndarray):
        values = with_channels(image, (*shape, 1)[2], white or FULL_WHITE)
        return _deep_resized(values, *shape[:2]).reshape(shape)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if len(shape) == 2 else "RGB" if shape[2] == 3 else "RGBA")
    image = image.resize((shape[1], shape[0]), Image.Resampling.LANCZOS)
    return rescaled(np.asarray(image), BYTE_WHITE, white or BYTE_WHITE)


def in_own_shape(name: str, content: bytes, white: int | None) -> np.ndarray:
    """A picture with its own proportions, colours and transparency, from which a character can be cut."""
    image = _upright(name, content, white)
    if isinstance(image, np.ndarray):
        zoom = min(1, LONGEST_SCAN / max(image.shape))
        return _deep_resized(image, *(max(1, round(zoom * side)) for side in image.shape[:2]))
    opaque = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    image = image.convert("RGBA" if image.has_transparency_data else opaque)
    image.thumbnail((LONGEST_SCAN, LONGEST_SCAN))
    return rescaled(np.asarray(image), BYTE_WHITE, white or BYTE_WHITE)


def _upright(name: str, content: bytes, white: int | None) -> Image.Image | np.ndarray:
    """An 8-bit image or, where both the file and the `white` level have more bits, values on that scale."""
    with _opened(name, content) as opened:
        if white is None or not deep_pixels.is_deep(opened):
            image = ImageOps.exif_transpose(opened)
            # Converting 16 bits would clip them, not scale them.
            is_grey_16 = image.mode.startswith("I")
            return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if is_grey_16 else image
        own = deep_pixels.declared_white_level(opened, content)
    values, opacity = deep_pixels.deep_values(partial(_opened, name, content))
    # Where the training pictures had 16 bits their scale holds, so that a dark picture stays dark.
    values = rescaled(values, own or (white if white > BYTE_WHITE else guess_white_level(values)), white)
    if opacity is not None:
        values = np.rint(values * opacity + white * (1 - opacity)).astype(values.dtype)
    if white > BYTE_WHITE:
        return values
    return Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)


def _deep_resized(values: np.ndarray, height: int, width: int) -> np.ndarray:
    if values.shape[:2] != (height, width):
        values = resized(values, height, width)
    return values.round().clip(0, FULL_WHITE).astype(np.uint16)


@contextmanager
def _opened(name: str, content: bytes) -> Iterator[ImageFile.ImageFile]:
    too_large = DataError(f"{name} has more than the limit of {limits.PIXELS_PER_IMAGE:,} pixels.")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(content), formats=_FORMATS) as image,
        ):
            if image.width * image.height > limits.PIXELS_PER_IMAGE:
                raise too_large
            if image.mode == "F" or (image.mode, image.format) == ("I", "TIFF"):
                raise DataError(
                    f"{name} has signed or 32-bit pixels, among which no value means white. "
                    "Save it with 8 or 16 bits, or save the images as one NumPy array."
                )
            if _has_more_pages(image):
                raise DataError(f"{name} has several pages, but a file is one image. Save each page apart.")
            yield image
    except DataError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, SyntaxError, ValueError) as error:
        raise DataError(f"{name} is cut off, damaged or no image. Replace or remove it.") from error


def _has_more_pages(image: ImageFile.ImageFile) -> bool:
    if not (isinstance(image, TiffImagePlugin.TiffImageFile) and image.is_animated):
        return False
    # Pillow raises TypeError and KeyError for a frame that it cannot read, which leaves the first usable.
    with suppress(EOFError, TypeError, KeyError):
        for frame in range(1, _CHECKED_FRAMES):
            image.seek(frame)
            if not image.tag_v2.get(_SUBFILE_TYPE, 0) & _PREVIEW_OR_MASK:
                return True
    image.seek(0)
    return False


def _bitmap(name: str, content: bytes) -> np.ndarray:
    lines = content.removeprefix(b"\xef\xbb\xbf").split()
    if not lines:
        raise DataError(f"{name} is empty. Replace or remove it.")
    digits = np.frombuffer(b"".join(lines), np.uint8) - np.uint8(ord("0"))
    if digits.max() > 1 or len(set(map(len, lines))) > 1:
        wrong = next(
            at for at, line in enumerate(lines, 1) if len(line) != len(lines[0]) or line.strip(b"01")
        )
        raise DataError(
            f"{name}, line {wrong}: a text bitmap has lines of one length that hold only 0 and 1. "
            "Replace or remove the file."
        )
    return digits.reshape(len(lines), -1)
