"""Side-by-side cases against other libraries, for `python -m benchmarks.compare`."""
