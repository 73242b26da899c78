"""Stored data as sheets, which the commands, the Python API and the dashboard share."""
