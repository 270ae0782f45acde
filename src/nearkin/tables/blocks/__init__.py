"""Columns that become a block of numeric axes: free text, vectors and pictures."""
