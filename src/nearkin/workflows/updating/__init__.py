"""Incremental updates of a `Model`: adding, correcting and removing training rows."""
