"""Where benchfleet keeps its state."""

import os
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    return _made(
        Path(os.environ.get("BENCHFLEET_HOME") or platformdirs.user_data_dir("benchfleet"))
    )


def cache_folder() -> Path:
    """For what can be made again: compiled kernels, builds and clones."""
    moved = os.environ.get("BENCHFLEET_HOME")
    return _made(Path(moved, "cache") if moved else platformdirs.user_cache_path("benchfleet"))


def _made(folder: Path) -> Path:
    folder = folder.expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
