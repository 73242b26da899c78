"""A module for each page. They hold layout only."""
