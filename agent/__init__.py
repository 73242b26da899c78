"""What happens on a node. No SQL."""

from importlib import metadata

VERSION = metadata.version("benchfleet")
