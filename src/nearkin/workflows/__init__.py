"""Whole jobs on files and frames, such as `evaluate` and `fit`. Each command is a thin call to one of them.

They work on `Predictor`s and not on estimators, so ordinary input imports neither scikit-learn nor pandas.
Their messages name options through `io.errors.option`, and their notices go through `notices`.
"""
