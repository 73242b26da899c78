"""The built-in kernels on a target: compiled and checked here, and timed there."""
