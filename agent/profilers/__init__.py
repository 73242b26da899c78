"""A file for each profiler: how to start it, and how to read its stacks."""
