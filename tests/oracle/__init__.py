"""Naive answers to test against. Nothing here imports nearkin."""
