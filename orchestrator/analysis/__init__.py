"""Pure functions on results and arrays: no database and no clock."""
