"""One picture or text bitmap, as bytes of a given shape."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps

from nearkin.io import limits
from nearkin.io.errors import DataError

LONGEST_SCAN = 800
_FORMATS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]
_ORIENTATION, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)


def _is_bitmap(name: str, content: bytes) -> bool:
    return name.lower().endswith(".txt") or content[:1] in (b"0", b"1")


def measure(name: str, content: bytes) -> tuple[int, ...]:
    """(height, width), with a third number for colour. A picture is not decoded for this."""
    if _is_bitmap(name, content):
        return _bitmap(name, content).shape
    with _opened(name, content) as image:
        # A PNG would be decoded in search of its orientation.
        turned = image.format != "PNG" and image.getexif().get(_ORIENTATION) in _QUARTER_TURNS
        size = image.size if turned else image.size[::-1]
        return size if Image.getmodebase(image.mode) == "L" else (*size, 3)


def decode(name: str, content: bytes, shape: tuple[int, ...]) -> np.ndarray:
    if _is_bitmap(name, content):
        bitmap = _bitmap(name, content)
        if bitmap.shape != shape:
            raise DataError(
                f"{name} has {len(bitmap)} lines of {bitmap.shape[1]} digits, but the other images have the "
                f"shape {shape}. It may be cut off."
            )
        return bitmap
    with _opened(name, content) as opened:
        image = _upright_bytes(opened)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("L" if len(shape) == 2 else "RGB" if shape[2] == 3 else "RGBA")
        return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.LANCZOS))


def in_own_shape(name: str, content: bytes) -> np.ndarray:
    """A picture with its own proportions, colours and transparency, from which a character can be cut."""
    with _opened(name, content) as opened:
        image = _upright_bytes(opened)
        opaque = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
        image = image.convert("RGBA" if image.has_transparency_data else opaque)
        image.thumbnail((LONGEST_SCAN, LONGEST_SCAN))
        return np.asarray(image)


def _upright_bytes(opened: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I"):
        # Converting 16 bits would clip them, not scale them.
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image


@contextmanager
def _opened(name: str, content: bytes) -> Iterator[Image.Image]:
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
            yield image
    except DataError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, SyntaxError, ValueError) as error:
        raise DataError(f"{name} is cut off, damaged or no image. Replace or remove it.") from error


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
