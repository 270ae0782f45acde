"""One module for each command. The docstring of its `run` is the command's help."""
