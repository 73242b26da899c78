"""Checksums of bytes: one in C, and one in Python."""

from checksum._native import fnv1a

__all__ = ["fletcher16", "fnv1a"]


def fletcher16(data: bytes) -> int:
    low = high = 0
    for byte in data:
        low = (low + byte) % 255
        high = (high + low) % 255
    return high << 8 | low
