"""A file for each schema version."""
