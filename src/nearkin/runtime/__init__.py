"""Compiling, threads and progress: what every kernel runs on."""
