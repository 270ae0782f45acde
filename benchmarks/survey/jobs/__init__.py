"""Each module has JOBS: name -> a function (size, rng) -> Trial."""
