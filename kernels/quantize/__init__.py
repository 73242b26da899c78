"""gemmlowp's one-dimensional transforms."""
