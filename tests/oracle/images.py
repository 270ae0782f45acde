"""Straightening, gradients and the image distortion model, written plainly."""

import numpy as np
from scipy import ndimage


def distortion_map(query, row, stiffness, longest_shift_squared):
    """Take two (2, side, side) gradients. Outside the image the gradient is 0."""
    side = query.shape[1]
    query, row = (np.pad(each.astype(int), ((0, 0), (5, 5), (5, 5))) for each in (query, row))
    costs = np.full((side, side), np.inf)
    for y, x in np.ndindex(side, side):
        patch = query[:, y + 4 : y + 7, x + 4 : x + 7]
        for down in range(-3, 4):
            for across in range(-3, 4):
                if (shift := down**2 + across**2) <= longest_shift_squared:
                    other = row[:, y + 4 + down : y + 7 + down, x + 4 + across : x + 7 + across]
                    costs[y, x] = min(costs[y, x], (stiffness + shift) * ((patch - other) ** 2).sum())
    return costs


def straightened(image, side):
    """Take (height, width, channels) bytes that are not blank. Give (channels, side, side)."""
    border = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    paper = np.sort(border, axis=0)[len(border) // 2].astype(float)
    contrast = image - paper
    ink = np.maximum(abs(contrast) - int(0.1 * abs(contrast).max()), 0).sum(axis=2).ravel()
    places = np.indices(image.shape[:2]).reshape(2, -1)
    y, x = np.average(places, axis=1, weights=ink)
    spread = np.cov(places, aweights=ink, ddof=0) + np.eye(2) / 12
    slant = 0.75 * np.clip(spread[0, 1] / spread[0, 0], -1, 1)
    lengths = np.sqrt([spread[0, 0], np.array([-slant, 1]) @ spread @ [-slant, 1]])
    tall, wide = np.sqrt(lengths * lengths.max() / [1, 0.8]) / 0.2
    samples = max(1, int(np.ceil(max(tall, wide) / side - 0.4)))
    down, across = (np.indices((side * samples,) * 2) + 0.5) / (side * samples) - 0.5
    at = [y + down * tall, x + slant * down * tall + across * wide]
    fine = [
        ndimage.map_coordinates(it, at, order=1, mode="grid-constant") for it in np.moveaxis(contrast, 2, 0)
    ]
    return np.reshape(fine, (-1, side, samples, side, samples)).mean(axis=(2, 4)) + paper[:, None, None]


def softened_gradients(image, signed, longest):
    """Take (side, side, channels). Give (2, side, side): across and down, in the strongest channel."""
    planes = np.moveaxis(image, 2, 0).astype(float)
    each = np.array(
        [ndimage.sobel(it, 1, mode="nearest") + 1j * ndimage.sobel(it, 0, mode="nearest") for it in planes]
    )
    strongest = np.take_along_axis(each, (each * each.conj()).real.argmax(axis=0)[None], axis=0)[0]
    lengths, angles = abs(strongest), np.angle(strongest) * (1 if signed else 2)
    soft = lengths / np.sqrt(lengths + lengths.max() / 4)
    return longest * soft / soft.max() * np.array([np.cos(angles), np.sin(angles)])
