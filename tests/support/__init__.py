"""Helpers that tests, and the scripts under benchmarks/, share."""
