"""Data as a table, JSON, CSV, Markdown, HTML or JUnit XML."""
