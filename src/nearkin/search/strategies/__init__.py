"""The ways to search dense rows."""
