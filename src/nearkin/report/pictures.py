"""Small pictures that lie inside the page."""

import base64
import io

import numpy as np
from PIL import Image, ImageColor

from nearkin.workflows.evaluating.outcomes import sample_positions

RAMP = ("#440154", "#443983", "#31688e", "#21918c", "#35b779", "#90d743", "#f4d81e")  # low to high
_LARGEST_SIDE = 96
_SAMPLED_IMAGES = 200


class Painter:
    """Draws images on the scale of brightness that the training images span."""

    def __init__(self, training: np.ndarray) -> None:
        some = training[sample_positions(len(training), _SAMPLED_IMAGES)]
        self.low, self.high = float(np.nanmin(some)), float(np.nanmax(some))

    def __call__(self, image: np.ndarray) -> str:
        shares = np.nan_to_num((image.astype(np.float64) - self.low) / (self.high - self.low or 1))
        pixels = (shares.clip(0, 1) * 255).round().astype(np.uint8).reshape(*image.shape[:2], -1)
        return _embedded(pixels[:, :, :3] if pixels.shape[2] >= 3 else pixels[:, :, 0])


def heat_map(amounts: np.ndarray) -> str:
    levels = amounts / (amounts.max() or 1) * (len(RAMP) - 1)
    channels = np.transpose([ImageColor.getrgb(colour) for colour in RAMP])
    pixels = np.dstack([np.interp(levels, range(len(RAMP)), channel) for channel in channels])
    return _embedded(pixels.astype(np.uint8))


def _embedded(pixels: np.ndarray) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    image.save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
