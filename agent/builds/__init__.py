"""Snapshots of revisions, their environments, and the caches of their builds."""
