"""Keeps the cleaners of /tmp away from a folder that is in use for weeks.

macOS removes files and empty folders that nobody has touched for three days. systemd-tmpfiles
does so after ten by default, and passes over a folder that has a lock on it.
"""

import fcntl
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

_TOUCH_EVERY = 3600  # Seconds.


def guard_from_cleaners(folder: Path) -> None:
    """Guard a folder and all that is in it, until this process ends."""
    with suppress(OSError):  # Not every file system locks folders.
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)
    threading.Thread(target=_keep_touching, args=(folder,), daemon=True).start()


def _keep_touching(folder: Path) -> None:
    while True:
        time.sleep(_TOUCH_EVERY)
        touch_all(folder)


def touch_all(folder: Path) -> None:
    for parent, folders, files in os.walk(folder):
        for name in (os.curdir, *folders, *files):
            with suppress(OSError):  # It has gone meanwhile.
                os.utime(Path(parent, name), follow_symlinks=False)
