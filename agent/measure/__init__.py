"""Timing cases in fresh, pinned worker processes."""
