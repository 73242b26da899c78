"""Finds what changed in a series. docs/histories.md explains the method."""
