"""`audit`: finds odd rows, duplicates and wrong labels in a table."""
