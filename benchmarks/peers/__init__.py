"""A module for each section of against_peers.py."""
