"""Learns a distance from the targets, by a variant of neighbourhood components analysis."""
