"""Describes this machine: its cpu, its cores and its environment."""
