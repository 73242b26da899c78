"""Keeps a download on the server until the browser has had time to fetch it."""

import time

from streamlit.runtime.media_file_manager import MediaFileManager

_SWEEP_SECONDS = 60


def sweep_seldom(files: MediaFileManager) -> None:
    """Make Streamlit sweep its unused files only now and then.

    It deletes a download at the second sweep after the click, and sweeps whenever any visitor's
    page has redrawn. With a few tabs that refresh themselves, that is before the file is fetched.
    """
    sweep, next_sweep = files.remove_orphaned_files, 0.0

    def sweep_if_due() -> None:
        nonlocal next_sweep
        if time.monotonic() >= next_sweep:
            next_sweep = time.monotonic() + _SWEEP_SECONDS
            sweep()

    files.remove_orphaned_files = sweep_if_due  # type: ignore[method-assign]
