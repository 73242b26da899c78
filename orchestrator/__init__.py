"""What decides and remembers."""
