"""The suites on GPUs. This folder checks the cases, and each back end runs them."""
