"""Finds what changed in a series. docs/detection-method.md explains the method."""
