"""Read data files into a `Dataset`, and write tables of results."""
