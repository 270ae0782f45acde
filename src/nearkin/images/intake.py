"""Converts any image to the size, channels, scale and style in which a model keeps its training images."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from nearkin.images.canvas import paper_colours
from nearkin.images.depth import BYTE_WHITE, guess_white_level, rescaled, white_level_above
from nearkin.images.pixels import Images, as_images, resized, with_channels
from nearkin.images.style import Style, learn_style
from nearkin.runtime.threads import run_tasks, spans

LONGEST_SIDE = 64  # larger images are kept at this size
_PAPER_LEEWAY = 16  # a background this far outside the training images' (of 255) is another paper
_BLOCK_VALUES = 1 << 18
_OTHER_SCALE = 8  # values this many times the training range are in other units


class Intake(NamedTuple):
    """The format of the training images, to which later images are converted."""

    shape: tuple[int, ...]  # as given: (height, width, channels)
    low: float  # the value that becomes 0
    high: float  # the value that becomes 255
    style: Style | None = None
    papers: np.ndarray | None = None  # with a style, the least and greatest background in each channel
    faintest: float = 0.0  # with a style, the least contrast of those that have any
    has_blanks: bool = False
    white_level: int | None = None  # the value of white, if they had 8 or 16 bits

    @property
    def kept_shape(self) -> tuple[int, ...]:
        shrink = min(1.0, LONGEST_SIDE / max(self.shape[:2]))
        return (*(max(1, round(side * shrink)) for side in self.shape[:2]), self.shape[2])

    def apply(self, X: Any, threads: int = 1) -> np.ndarray:
        """Give (n, height, width, channels) bytes. With a style, images unlike it are taken for scans."""
        images = as_images(X, self.shape, deep_colours=self.white_level is not None)
        images = _at_depth(images, self.white_level)
        lows, highs = _ranges(images)
        span = self.high - self.low
        is_scan = (highs > self.high + span) | (lows < self.low - span)
        if self.style is None:
            self._require_same_units(images, lows, highs)
            return self.to_bytes(images, threads)
        is_scan |= (lows < highs) & (highs - lows < 0.5 * self.faintest)
        is_scan |= _shapes_differ(images, self.shape)
        kept = np.empty((len(images), *self.kept_shape), np.uint8)
        if len(ordinary := np.flatnonzero(~is_scan)):
            some = images if len(ordinary) == len(images) else [images[number] for number in ordinary]
            kept[ordinary] = converted = self.to_bytes(some, threads)
            is_scan[ordinary] = self._on_other_paper(converted)

        def redraw(number: int) -> None:
            from nearkin.images.scans import redraw_scan

            assert self.style is not None
            white = 1.0 if highs[number] <= 1 else max(255.0, highs[number])
            drawn = redraw_scan(images[number], self.style, self.kept_shape, white)
            if drawn is None and not self.has_blanks:
                raise ValueError(f"Image {number} (counted from 0) is blank, and no training image is.")
            kept[number] = np.rint(self.style.paper if drawn is None else drawn)

        run_tasks(redraw, np.flatnonzero(is_scan).tolist(), threads)
        return kept

    def to_bytes(self, images: Images, threads: int) -> np.ndarray:
        """Change only size, channels and units."""
        shape = self.kept_shape
        if (
            isinstance(images, np.ndarray)
            and (images.dtype, self.low, self.high) == (np.uint8, 0, 255)
            and images.shape[1:] == shape
        ):
            return images.copy()
        kept = np.empty((len(images), *shape), np.uint8)

        def conform(image: np.ndarray) -> np.ndarray:
            image = with_channels(image, shape[2], self.high)
            return image if image.shape == shape else resized(image, *shape[:2])

        def convert(span: slice) -> None:
            some = images[span]
            if not isinstance(some, np.ndarray) or some.shape[1:] != shape:
                some = np.array([conform(image) for image in some])
            levels = np.subtract(some, self.low, dtype=np.float64) * (255 / (self.high - self.low))
            kept[span] = np.rint(np.clip(levels, 0, 255, out=levels), out=levels)

        run_tasks(convert, spans(len(images), _BLOCK_VALUES // images[0].size + 1), threads)
        return kept

    def to_values(self, kept: np.ndarray) -> np.ndarray:
        """Bring levels from 0 to 255 back into the training images' units."""
        return kept if (self.low, self.high) == (0, 255) else self.low + kept * ((self.high - self.low) / 255)

    def _on_other_paper(self, kept: np.ndarray) -> np.ndarray:
        """Mark the images with an unfamiliar background: on the border, and in three of the corners.

        The border alone could mislead, since a large character can cover half of it.
        """
        assert self.papers is not None
        colours = np.stack([paper_colours(kept), *(kept[:, y, x] for y in (0, -1) for x in (0, -1))])
        low, high = self.papers[0] - _PAPER_LEEWAY, self.papers[1] + _PAPER_LEEWAY
        other = ((colours < low) | (colours > high)).any(axis=2)
        return other[0] & (other[1:].sum(axis=0) >= 3)

    def _require_same_units(self, images: Images, lows: np.ndarray, highs: np.ndarray) -> None:
        low, high, reach = lows.min(), highs.max(), _OTHER_SCALE * (self.high - self.low)
        shrunk = (
            images[0].dtype.kind == "f" and -1 <= low < high <= 1 and self.high - self.low > 2 * _OTHER_SCALE
        )
        if shrunk or high > self.high + reach or low < self.low - reach:
            raise ValueError(
                f"These pixels run from {low:g} to {high:g}, but those of the training images from "
                f"{self.low:g} to {self.high:g}. Scale both alike."
            )


def learn_intake(X: Any, threads: int = 1) -> tuple[Intake, np.ndarray]:
    """Study the training images, and give them as bytes. Mixed sizes become the usual one."""
    images = as_images(X)
    images = _at_depth(images, white := _white_level(images))
    shape = images[0].shape
    if isinstance(images, list):
        sizes = Counter(image.shape[:2] for image in images)
        ((size, count),) = sizes.most_common(1)
        if 2 * count <= len(images):
            size = tuple(np.median(list(sizes.elements()), axis=0).astype(int).tolist())
        channels = {image.shape[2] for image in images}
        shape = (*size, channels.pop() if len(channels) == 1 else 3 if max(channels) > 2 else 1)
    lows, highs = _ranges(images)
    # A few images with hot pixels must not squeeze all others into a handful of levels.
    low, high = np.quantile(lows, 0.01, method="lower"), np.quantile(highs, 0.99, method="higher")
    if high - low >= (highs.max() - lows.min()) / 4 or high == low:
        low, high = lows.min(), highs.max()
    if white == BYTE_WHITE and high - low > 64:
        low, high = 0, 255
    intake = Intake(
        shape, float(low), float(high if high > low else low + max(1, abs(low))), white_level=white
    )
    kept = intake.to_bytes(images, threads)
    if (style := learn_style(kept)) is None:
        return intake, kept
    papers, contrasts = paper_colours(kept), (highs - lows)[highs > lows]
    limits = np.array([papers.min(axis=0), papers.max(axis=0)])
    faintest, has_blanks = float(contrasts.min(initial=np.inf)), len(contrasts) < len(kept)
    return intake._replace(style=style, papers=limits, faintest=faintest, has_blanks=has_blanks), kept


def _white_level(images: Images) -> int | None:
    """The value of white at the bit depth of most images. None unless all have 8 or 16 bits."""
    parts = images if isinstance(images, list) else [images]
    if any(part.dtype not in (np.uint8, np.uint16) for part in parts):
        return None
    deep = [part.max() for part in parts if part.dtype == np.uint16]
    return white_level_above(max(deep)) if 2 * len(deep) >= len(parts) else BYTE_WHITE


def _at_depth(images: Images, white: int | None) -> Images:
    """Bring 8-bit images to the scale of 16-bit training images, or the reverse."""
    other_type = np.uint16 if white == BYTE_WHITE else np.uint8
    parts = images if isinstance(images, list) else [images]
    if white is None or all(part.dtype != other_type for part in parts):
        return images
    return [rescaled(it, guess_white_level(it), white) if it.dtype == other_type else it for it in images]


def _ranges(images: Images) -> tuple[np.ndarray, np.ndarray]:
    """Each image's least and greatest value."""
    if isinstance(images, list):
        lows, highs = np.array([(image.min(), image.max()) for image in images], np.float64).T
        return lows, highs
    return images.min(axis=(1, 2, 3)).astype(np.float64), images.max(axis=(1, 2, 3)).astype(np.float64)


def _shapes_differ(images: Images, shape: tuple[int, ...]) -> np.ndarray:
    if isinstance(images, list):
        return np.array([image.shape != shape for image in images])
    return np.full(len(images), images.shape[1:] != shape)
