"""One round at a time on a host, whichever user, database or fleet it is for."""

import os

from filelock import FileLock


def host_lock() -> FileLock:
    """BENCHFLEET_HOST_LOCK names another file, such as one that several containers share."""
    # Not under TMPDIR, which differs from user to user.
    return FileLock(os.environ.get("BENCHFLEET_HOST_LOCK", "/tmp/benchfleet.lock"), mode=0o666)
