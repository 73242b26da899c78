"""What is measured: the built-in suites, and the vector type that they are written in."""
