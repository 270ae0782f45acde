"""Chooses k, the weighting and its bandwidth by leave-one-out cross-validation."""
