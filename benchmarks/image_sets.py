"""Labelled images that are not digits, and photos of characters, made from what the dependencies ship."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_sample_images

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # training images and labels, then test ones

FONTS = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
_FACES = (
    *("DejaVuSans", "DejaVuSerif-Bold", "STIXGeneral", "DejaVuSansMono-Oblique", "cmtt10", "cmb10"),
    *("DejaVuSerif-Italic", "DejaVuSansMono-Bold", "STIXGeneralBol", "cmss10"),
)


def glyph(character: str, face: str, size: int = 100) -> Image.Image:
    """White on black, with a margin."""
    image = Image.new("L", (size * 3 // 2,) * 2)
    font = ImageFont.truetype(FONTS / f"{face}.ttf", size)
    ImageDraw.Draw(image).text((image.width / 2, image.height / 2), character, 255, font, anchor="mm")
    return image


def letters(count: int, seed: int = 0) -> Split:
    """Turned and shifted capitals, dark on light. The test's fonts are not among the training's."""
    random = np.random.default_rng(seed)

    def draw(faces: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        labels = random.choice(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"), count)
        images = [
            glyph(label, random.choice(faces), 48)
            .rotate(
                random.uniform(-15, 15), Image.Resampling.BILINEAR, translate=tuple(random.uniform(-6, 6, 2))
            )
            .resize((32, 32))
            for label in labels
        ]
        return 255 - np.array(images), labels

    return *draw(_FACES[:6]), *draw(_FACES[6:])


def shapes(count: int, seed: int = 0) -> Split:
    """Polygons of any colour, size and angle, on a noisy background of any colour."""
    random = np.random.default_rng(seed)
    labels, images = random.choice([3, 4, 5, 40], 2 * count), []
    for corners in labels:
        paper = random.integers(256, size=3)
        image = Image.new("RGB", (96, 96), tuple(paper))
        circle = (*random.uniform(36, 60, 2), random.uniform(20, 34))
        ink = tuple((paper + random.integers(70, 186, size=3)) % 256)
        ImageDraw.Draw(image).regular_polygon(circle, int(corners), random.uniform(0, 360), ink)
        images.append(np.clip(image.resize((40, 40)) + random.normal(0, 6, (40, 40, 3)), 0, 255))
    stack = np.array(images).astype(np.uint8)
    return stack[:count], labels[:count], stack[count:], labels[count:]


def patches(pictures: Sequence[np.ndarray], count: int, side: int = 32, seed: int = 0) -> Split:
    """Which picture is a patch from? Training and test patches come from different strips of each."""
    random = np.random.default_rng(seed)

    def cut(parity: int) -> tuple[np.ndarray, np.ndarray]:
        labels, images = random.integers(len(pictures), size=count), []
        for label in labels:
            height, width = pictures[label].shape[:2]
            top, strip = random.integers(height - side + 1), width // 4
            left = strip * (2 * random.integers(2) + parity) + random.integers(strip - side + 1)
            images.append(pictures[label][top : top + side, left : left + side])
        return np.array(images), labels

    return *cut(0), *cut(1)


def scenes(count: int, grey: bool = False) -> Split:
    """Patches of the upper, middle and lower parts of scikit-learn's two photographs."""
    photos = [
        np.asarray(Image.fromarray(each).convert("L" if grey else "RGB"))
        for each in load_sample_images().images
    ]
    return patches([part for photo in photos for part in np.array_split(photo, 3)], count)


def photograph(ink: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A character (bytes, light on black) in colour on a page of any size, with uneven light and grain."""
    side = int(random.uniform(60, 300))
    height, width = (side * random.uniform(1, 3, 2)).astype(int)
    page = Image.new("L", (width, height))
    corner = random.integers(width - side + 1), random.integers(height - side + 1)
    page.paste(Image.fromarray(ink).resize((side, side), Image.Resampling.BICUBIC), corner)
    paper, pen = random.uniform(170, 250, 3), random.uniform(0, 110, 3)
    if random.random() < 0.3:
        paper, pen = pen, paper
    down, across = np.mgrid[:height, :width]
    light = 1 - random.uniform(0, 0.3) * down / height - random.uniform(0, 0.2) * across / width
    light *= 1 - random.uniform(0, 0.2) * (across > random.uniform(0.2, 0.8) * width)  # a shadow
    colours = (paper + np.asarray(page)[..., None] / 255 * (pen - paper)) * light[..., None]
    return np.clip(colours + 4 * random.standard_normal(colours.shape, np.float32), 0, 255).astype(np.uint8)
