"""Cleans a table with neighbours: fills its missing cells, and finds what is wrong in it."""
