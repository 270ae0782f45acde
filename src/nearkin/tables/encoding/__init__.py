"""Turns the typed columns of a table into points that can be searched."""
