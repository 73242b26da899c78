"""The native back end: Triton kernels on NVIDIA cards, with PyTorch's memory and events."""
