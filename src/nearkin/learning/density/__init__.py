"""Estimates densities with kernels (Parzen windows) or from the k-th neighbour's distance."""
