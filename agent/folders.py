"""Where benchfleet keeps its state."""

import os
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    return _created(os.environ.get("BENCHFLEET_HOME") or platformdirs.user_data_dir("benchfleet"))


def cache_folder() -> Path:
    """Return the folder for what can be made again: compiled kernels, builds and clones."""
    home = os.environ.get("BENCHFLEET_HOME")
    return _created(Path(home, "cache") if home else platformdirs.user_cache_path("benchfleet"))


def _created(path: str | Path) -> Path:
    folder = Path(path).expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
