"""Finds what can mislead a model of a table: id columns, leakage, repeated rows and drift."""
