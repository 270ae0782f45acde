"""Finds the neighbours that vote on each query, and counts their votes."""
