"""Speed and memory, as ratios to peers in one run. See ``python -m benchmarks.speed --help``."""
