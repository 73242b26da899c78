"""Reads a project from its git repository."""
