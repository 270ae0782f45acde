"""Thin scikit-learn classes that compose the layers below."""
