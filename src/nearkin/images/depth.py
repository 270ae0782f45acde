"""The scale of 16-bit pictures, whose cameras often fill only 8, 10 or 12 of the bits."""

import numpy as np

BYTE_WHITE, FULL_WHITE = 255, 65535
_WHITE_LEVELS = (BYTE_WHITE, 1023, 4095, FULL_WHITE)


def white_level_above(brightest: float) -> int:
    """The top of the smallest usual scale that holds this value."""
    return next((level for level in _WHITE_LEVELS if brightest <= level), FULL_WHITE)


def guess_white_level(pixels: np.ndarray) -> int:
    """Bytes that were stretched to 16 bits are multiples of 257, however dark the picture."""
    is_stretched = pixels.dtype != np.uint8 and pixels.any() and not (pixels % 257).any()
    return FULL_WHITE if is_stretched else white_level_above(pixels.max())


def rescaled(pixels: np.ndarray, white: int, new_white: int) -> np.ndarray:
    """Bring whole-numbered pixels to another scale: as uint8 if it ends at 255, or else as uint16."""
    if white > new_white:
        pixels = pixels.astype(np.uint32) * (new_white + 1) // (white + 1)
    elif white < new_white:
        pixels = np.rint(pixels * (new_white / white))
    kind = np.uint8 if new_white == BYTE_WHITE else np.uint16
    return pixels if pixels.dtype == kind else pixels.clip(0, np.iinfo(kind).max).astype(kind)
