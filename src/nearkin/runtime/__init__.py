"""What every kernel runs on: compilation and its disk cache, the thread pool, and progress reports."""
