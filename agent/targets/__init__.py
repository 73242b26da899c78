"""Where a measured process runs."""
