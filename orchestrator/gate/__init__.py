"""The paired gate and bisection. docs/gate.md has the method."""
