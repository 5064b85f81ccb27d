"""Speed and memory, as ratios taken in one run. Run a module with ``python -m benchmarks.NAME``."""
