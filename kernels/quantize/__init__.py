"""Conversions between f32 and the narrow types that models are stored in."""
