"""A distance for a raw table that has no target: `AutoNeighbors`."""
