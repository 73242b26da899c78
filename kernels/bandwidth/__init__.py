"""Memory bandwidth and latency, from the first cache level to main memory."""
