"""The suites on GPUs, in WGSL through wgpu."""
