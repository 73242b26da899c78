"""Targets: machines without an agent, and emulators, which are measured from this host."""
