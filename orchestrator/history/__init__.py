"""Histories: bringing results in, finding what changed, and comparing."""
