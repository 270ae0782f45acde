"""Pictures as the input of an Auto estimator: a table with one column, of their embeddings."""

from typing import Any

import numpy as np

from nearkin.images.depth import BYTE_WHITE, guess_white_level, rescaled
from nearkin.runtime.threads import spans
from nearkin.tables.blocks.pretrained import Pretrained
from nearkin.tables.columns import Table
from nearkin.tables.frames import is_frame

_ROUNDING = 1e-4  # two runs of a network on one picture give embeddings that are nearer than this
_BATCH_PAIRS = 1 << 24


def embed_pictures(model: Pretrained, X: Any, training: Table | None = None) -> Table:
    """X is an array of pictures, or a list of arrays or of Pillow's images, of any sizes.

    A picture that is in `training` gets exactly its embedding there, so that it can be found and removed.
    """
    if is_frame(X) or not len(X):
        raise ValueError(f"The model {model.name!r} embeds pictures, but X holds none.")
    vectors = model.embed([_as_rgb(picture, at) for at, picture in enumerate(X)])
    for known in [] if training is None else training.columns:
        for span in spans(len(vectors), 1 + _BATCH_PAIRS // len(known)):
            nearest = known[(vectors[span] @ known.T).argmax(axis=1)]
            is_same = np.linalg.norm(nearest - vectors[span], axis=1, keepdims=True) < _ROUNDING
            vectors[span] = np.where(is_same, nearest, vectors[span])
    return Table(["picture"], [vectors])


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
