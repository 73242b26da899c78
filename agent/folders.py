"""Where benchfleet keeps its state. Other users cannot look into these folders."""

import os
import socket
from pathlib import Path

import platformdirs

from benchfleet.agent import file_systems, privacy


def data_folder() -> Path:
    if not (home := os.environ.get("BENCHFLEET_HOME")):
        return _private(platformdirs.user_data_path("benchfleet"))
    # A folder that the user made may have other uses, so its rights stay as they are.
    privacy.create_folder(folder := Path(home).expanduser().absolute())
    return folder


def cache_folder() -> Path:
    """Return the folder for what can be made again: compiled kernels, builds and clones.

    Hosts that share a home get one each, since only a host's own lock guards its builds.
    """
    if os.environ.get("BENCHFLEET_HOME"):
        folder = _private(data_folder() / "cache")
    else:
        folder = _private(platformdirs.user_cache_path("benchfleet"))
    if file_systems.is_local(folder):
        return folder
    return _private(folder / f"host-{socket.gethostname()}")


def _private(folder: Path) -> Path:
    privacy.create_folder(folder := folder.absolute())
    privacy.close_to_others(folder)
    return folder
