"""The command line. Commands import what is heavy only when they run, so that `--help` is instant."""

from nearkin.cli.app import main

__all__ = ["main"]
