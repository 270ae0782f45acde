"""Replaces the training rows by a few prototypes, which are learned or selected."""
