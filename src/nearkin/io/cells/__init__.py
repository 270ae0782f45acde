"""From cells as people write them to numbers, dates, booleans and categories."""
