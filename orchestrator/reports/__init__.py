"""The model's values as tables for people and as records for programs, in each format."""
