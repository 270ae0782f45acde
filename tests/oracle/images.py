"""The image distortion model, pixel by pixel."""

import numpy as np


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
