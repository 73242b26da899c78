"""The lock that lets one round at a time run on a host, whichever user or fleet it is for.

It is a plain flock, because the filelock package refuses another user's file in /tmp. That
package takes the same kind of lock, so the two exclude each other.
"""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure import watchdog

DEFAULT_FILE = "/tmp/benchfleet.lock"  # Not under TMPDIR, which differs from user to user.


class HostBusy(BenchfleetError):
    """Another process holds the host lock."""


@contextmanager
def host_lock(*, wait: bool = True) -> Iterator[None]:
    """Hold the host lock. Without `wait`, raise HostBusy if another process has it.

    BENCHFLEET_HOST_LOCK names another file, such as one that several containers share.
    """
    path = Path(os.environ.get("BENCHFLEET_HOST_LOCK") or DEFAULT_FILE)
    try:
        with watchdog.step():  # Another user's build may hold it for long.
            descriptor = _lock(path, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise HostBusy(f"another process holds the host lock {path}") from None
    except OSError as error:
        raise BenchfleetError(
            f"cannot take the host lock {path}: {error.strerror}. It must be a file that every "
            "user can read; BENCHFLEET_HOST_LOCK names another"
        ) from None
    try:
        yield
    finally:
        os.close(descriptor)


def _lock(path: Path, operation: int) -> int:
    """Return a locked descriptor of the file that is at `path` now."""
    while True:
        if not os.path.lexists(path):
            _create(path)
        # NFS locks only files that are open for writing. There is no O_CREAT, with which Linux
        # refuses another user's file in /tmp where fs.protected_regular is set.
        access = os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY
        with suppress(FileNotFoundError):  # A cleaner of /tmp may remove it while we wait.
            descriptor = os.open(path, access | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                fcntl.flock(descriptor, operation)
                if os.path.samestat(os.fstat(descriptor), path.lstat()):
                    with suppress(OSError):  # So that no cleaner takes it for old while it is held.
                        os.utime(descriptor)
                    return os.dup(descriptor)
            finally:
                os.close(descriptor)


def _create(path: Path) -> None:
    """Create the lock file, open to every user from its first moment whatever the umask is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
        os.fchmod(draft.fileno(), 0o666)
        path.hardlink_to(draft.name)
