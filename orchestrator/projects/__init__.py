"""From a git repository to a project's runs."""
