"""What a Python program loads at its start, when all of it is to be profiled."""
