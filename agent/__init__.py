"""What happens on a node. No SQL."""
