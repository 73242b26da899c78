"""Other tools' result files: a reader for each format, and `read` to pick one."""
