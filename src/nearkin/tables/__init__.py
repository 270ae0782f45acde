"""Raw columns to points in a metric space."""
