"""One module for each command. Its function's docstring is the command's help."""
