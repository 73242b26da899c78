"""A user's own suites: benchfleet.toml, builds, and a runner for each kind."""
