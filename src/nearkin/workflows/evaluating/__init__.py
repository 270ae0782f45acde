"""Scores a model on held-out rows. `evaluate` is the entry point, and `Evaluation` its result."""
