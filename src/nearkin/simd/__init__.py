"""The only code that knows an instruction set."""
