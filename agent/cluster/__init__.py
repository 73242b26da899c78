"""This machine as a node of a Ray cluster."""
