"""Images in the terminal: two pixels a character in colour, or letters where there is no colour."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from rich.cells import cell_len, set_cell_size
from rich.color import Color
from rich.style import Style
from rich.text import Text

from nearkin.cli import console
from nearkin.runtime.text import printable

_WIDEST, _NARROWEST = 32, 16  # characters
_SHADES = np.array(list(" .:-=+*#%@"))
_GAP = "  "


def draw(images: Sequence[np.ndarray], captions: Sequence[Sequence[str]]) -> None:
    """Images side by side, in the shape of the last, each above the lines of its caption."""
    low, high = min(float(image.min()) for image in images), max(float(image.max()) for image in images)
    levels = [np.rint((image - low) * (255 / (high - low or 1))).astype(np.uint8) for image in images]
    size = _size(*images[-1].shape[:2])
    drawings = [_drawing(_in_colour(image, size)) for image in levels]
    labels = [[printable(line) for line in caption] for caption in captions]
    width = max(len(drawings[0][0]), min(_WIDEST, max(cell_len(line) for lines in labels for line in lines)))
    blocks = [
        [*drawing, *(Text(set_cell_size(line, width)) for line in lines)]
        for drawing, lines in zip(drawings, labels, strict=True)
    ]
    across = max(1, (console.out.width + len(_GAP)) // (width + len(_GAP)))
    for start in range(0, len(blocks), across):
        console.say()
        for parts in zip(*blocks[start : start + across], strict=True):
            line = Text(_GAP).join(part + " " * (width - part.cell_len) for part in parts)
            line.rstrip()
            console.out.print(line)


def _size(height: int, width: int) -> tuple[int, int]:
    """A width and an even height that suit a terminal."""
    longest = max(height, width)
    zoom = _WIDEST / longest if longest > _WIDEST else max(1, _NARROWEST // longest)
    return max(1, round(width * zoom)), 2 * max(1, round(height * zoom / 2))


def _in_colour(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    channels = np.atleast_3d(image)
    picture = Image.fromarray(channels[..., :3] if channels.shape[2] >= 3 else channels[..., 0])
    return np.asarray(picture.convert("RGB").resize(size, Image.Resampling.BOX))


def _drawing(pixels: np.ndarray) -> list[Text]:
    pairs = pixels.reshape(-1, 2, *pixels.shape[1:])
    if console.out.color_system is None or console.out.no_color or not console.out.encoding.startswith("utf"):
        brightness = pairs.mean(axis=(1, 3))
        ink = 255 - brightness if np.median(brightness) > 127 else brightness
        return [Text("".join(row)) for row in _SHADES[(ink * len(_SHADES) / 256).astype(int)]]
    return [
        Text.assemble(
            *(
                ("\N{UPPER HALF BLOCK}", Style(color=Color.from_rgb(*top), bgcolor=Color.from_rgb(*bottom)))
                for top, bottom in zip(*pair, strict=True)
            )
        )
        for pair in pairs.tolist()
    ]
