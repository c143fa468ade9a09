"""Timings and scores. Run a module with ``python -m benchmarks.NAME`` from the checkout."""
