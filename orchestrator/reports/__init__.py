"""Data as a table, JSON, CSV or Markdown."""
