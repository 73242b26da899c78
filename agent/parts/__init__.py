"""A node's side of `benchfleet check`: it measures its parts, and judges none."""
