"""Checks the images that a user gives, and changes their size and channels."""

import io
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageFile, ImageOps

from nearkin.images.deep_pixels import deep_values, grey_with_opacity, is_deep

Images = np.ndarray | list[np.ndarray]  # each is (height, width, channels); only a list can mix shapes

_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)
_FORMS = "Give an array of shape (n, height, width) or (n, height, width, channels), or a list of images."


def holds_images(X: Any) -> bool:
    """Whether X is a stack or list of images, and not a table."""
    if isinstance(X, Sequence) or len(getattr(X, "shape", ())) == 1:
        first = next(iter(X), 0)
        return isinstance(first, Image.Image) or np.ndim(first) >= 2
    return len(getattr(X, "shape", ())) > 2


def as_images(X: Any, trained: tuple[int, ...] | None = None, deep_colours: bool = True) -> Images:
    """Check X, and give it as images. Flat rows are reshaped to the `trained` shape, or else to squares.

    With `deep_colours`, a 16-bit colour file that Pillow has not yet loaded keeps all its bits.
    """
    if isinstance(X, Image.Image) or (trained and _is_one_colour_image(getattr(X, "shape", ()), trained)):
        raise ValueError("X is a single image. Put it in a list.")
    if not holds_images(X):
        X = _folded(X, trained)
    if hasattr(X, "shape") and len(X.shape) > 1:
        return _checked(np.asarray(X), 0)
    images = [
        _checked(_array(image, number, deep_colours)[None], number)[0] for number, image in enumerate(X)
    ]
    return np.stack(images) if len({(image.shape, image.dtype) for image in images}) == 1 else images


def _is_one_colour_image(shape: tuple[int, ...], trained: tuple[int, ...]) -> bool:
    """Whether this is the shape of one colour image, and not of grey images 3 or 4 pixels wide."""
    return len(shape) == 3 and shape[2] in (3, 4) and trained[1] > 4


def _array(image: Any, number: int, deep_colours: bool) -> np.ndarray:
    if isinstance(image, Image.Image):
        try:
            if deep_colours and isinstance(image, ImageFile.ImageFile) and _has_deep_colours(image):
                return _deep_colours(image)
            image = ImageOps.exif_transpose(image)  # the first use, at which Pillow decodes a file
        except OSError as error:
            raise ValueError(f"Image {number} (counted from 0) cannot be read: {error}.") from error
        if image.mode.startswith("I"):
            image = grey_with_opacity(image)
        elif image.has_transparency_data:
            image = image.convert("RGBA")
        elif image.mode not in ("L", "RGB", "F"):
            image = image.convert("L" if image.mode == "1" else "RGB")
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3):
        raise ValueError(f"Image {number} (counted from 0) has the shape {pixels.shape}. {_FORMS}")
    return pixels


def _has_deep_colours(image: ImageFile.ImageFile) -> bool:
    """Only a file's first page can be decoded apart."""
    return image.mode in ("RGB", "RGBA") and is_deep(image) and image.fp is not None and not image.tell()


def _deep_colours(image: ImageFile.ImageFile) -> np.ndarray:
    """Pillow would load them with 8 bits, so the file is decoded apart."""
    assert image.fp
    image.fp.seek(0)
    content = image.fp.read()
    values, opacity = deep_values(lambda: Image.open(io.BytesIO(content)))
    if opacity is None:
        return values
    return np.dstack([values, np.rint(opacity * values.max()).astype(values.dtype)])


def _folded(X: Any, trained: tuple[int, ...] | None) -> np.ndarray:
    rows = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
    if rows.ndim < 2 and rows.size and isinstance(rows.flat[0], str | os.PathLike):
        raise ValueError("X holds text. If these are paths, open them first, as with PIL.Image.open.")
    if rows.ndim != 2 or not rows.size:
        raise ValueError(f"X has the shape {rows.shape}. {_FORMS}")
    shape = trained or (math.isqrt(rows.shape[1]),) * 2
    if math.prod(shape) != rows.shape[1]:
        wanted = "images of the training size" if trained else "square images"
        raise ValueError(
            f"X has the shape {rows.shape}, so its rows are not {wanted}. {_FORMS} "
            "A single image goes in a list too."
        )
    return rows.reshape(len(rows), *shape)


def _checked(images: np.ndarray, first: int) -> np.ndarray:
    if images.ndim not in (3, 4) or not images.size:
        raise ValueError(f"There are {len(images)} images of the shape {images.shape[1:]}. {_FORMS}")
    if images.dtype.kind not in "buif":
        raise ValueError(f"Pixels must be real numbers, not values of type {images.dtype}.")
    if images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[3] > 4 and images.shape[2] > 4:
        images = np.moveaxis(images, 1, 3)  # channels first, as PyTorch has them
    if images.dtype.kind == "f" and not np.isfinite([images.min(), images.max()]).all():
        bad = np.isfinite(images).reshape(len(images), -1).all(axis=1).argmin()
        raise ValueError(f"Image {first + bad} contains NaN or infinity.")
    return images.reshape(*images.shape[:3], -1).view(np.uint8 if images.dtype == bool else images.dtype)


def with_channels(image: np.ndarray, channels: int, white: float) -> np.ndarray:
    """Turn grey into colour or colour into grey. Transparent parts become white."""
    if image.shape[2] != channels and image.shape[2] in (2, 4):
        opacity = image[..., -1:] / (image[..., -1].max() or 1)
        image = image[..., :-1] * opacity + white * (1 - opacity)
    if image.shape[2] == channels:
        return image
    if not {image.shape[2], channels} <= {1, 3, 4}:
        raise ValueError(f"An image has {image.shape[2]} channels, but the training images have {channels}.")
    if channels == 1:
        return (image @ _LUMINANCE)[..., None]
    colours = np.broadcast_to(image, (*image.shape[:2], 3))
    return colours if channels == 3 else np.dstack([colours, np.full(image.shape[:2], white)])


def resized(image: np.ndarray, height: int, width: int, box: Any = None) -> np.ndarray:
    """Resample (height, width, channels) values, or the part in `box`, as float32."""
    planes = [Image.fromarray(np.ascontiguousarray(plane, np.float32)) for plane in np.moveaxis(image, 2, 0)]
    return np.dstack(
        [np.asarray(plane.resize((width, height), Image.Resampling.HAMMING, box)) for plane in planes]
    )


def without_lone_channel(images: np.ndarray) -> np.ndarray:
    """Grey images in the shape that users know: (n, height, width)."""
    return images[..., 0] if images.shape[3] == 1 else images
