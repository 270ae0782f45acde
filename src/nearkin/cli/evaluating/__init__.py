"""The parts of `evaluate` and `demo`: trials on held-out rows, their scores, and how those are shown."""
