"""Pictures as the input of an Auto estimator: a table with one column, of their embeddings."""

from typing import Any

import numpy as np

from nearkin.images.depth import BYTE_WHITE, guess_white_level, rescaled
from nearkin.tables.blocks.pretrained import Pretrained
from nearkin.tables.columns import Table, is_frame


def embed_pictures(model: Pretrained, X: Any) -> Table:
    """X is an array of pictures, or a list of arrays or of Pillow's images, of any sizes."""
    if is_frame(X) or not len(X):
        raise ValueError(f"The model {model.name!r} embeds pictures, but X holds none.")
    return Table(["picture"], [model.embed([_as_rgb(picture, at) for at, picture in enumerate(X)])])


def _as_rgb(picture: Any, position: int) -> np.ndarray:
    """Give (height, width, 3) bytes. Fractions run from 0 to 1."""
    pixels = np.asarray(picture.convert("RGB") if hasattr(picture, "convert") else picture)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    is_picture = pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4) and pixels.dtype.kind in "biuf"
    if not (is_picture and pixels.size and 0 <= pixels.min() <= pixels.max() < np.inf):
        raise ValueError(
            f"Image {position} (counted from 0) is no picture. It needs the shape (height, width) or "
            "(height, width, channels), and finite values from 0 up."
        )
    if pixels.dtype.kind in "bf" and pixels.max() <= 1:
        pixels = np.rint(pixels * BYTE_WHITE)
    if pixels.dtype != np.uint8:
        pixels = rescaled(pixels, guess_white_level(pixels), BYTE_WHITE)
    return np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3)).copy() if pixels.shape[2] != 3 else pixels
