"""Fitted models as immutable values, made of an encoder, an index, targets and a vote.

The estimators and the workflows are both thin users of this package. It imports scikit-learn only for unusual
input and for named scorers, so the command line starts without it.
"""
