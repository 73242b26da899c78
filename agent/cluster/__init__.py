"""This machine as a node of a Ray cluster, or as the only node of a run with no fleet."""
