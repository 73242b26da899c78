"""Who may read the files that benchfleet keeps: their owner, and a group that was given them."""

import grp
import os
import pwd
import stat
from contextlib import suppress
from pathlib import Path


def create_file(path: Path) -> None:
    """Create an empty private file. Raise FileExistsError if there is one."""
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _new_mode(path) & 0o666))


def create_folder(path: Path) -> None:
    """Create a private folder, unless there is one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.mkdir(_new_mode(path), exist_ok=True)


def _new_mode(path: Path) -> int:
    """A folder with the setgid bit hands its group to new files, which is how a team shares it."""
    folder_mode = path.parent.stat().st_mode
    return stat.S_IRWXU | (folder_mode & stat.S_IRWXG if folder_mode & stat.S_ISGID else 0)


def close_to_others(path: Path) -> None:
    """Make a file or folder of ours private, if every user can read it.

    Its group keeps its rights if they were given on purpose.
    """
    with suppress(OSError):  # There is none, or its disk is read-only or knows no rights.
        status = path.stat()
        if status.st_mode & stat.S_IROTH and status.st_uid == os.geteuid():
            removed = stat.S_IRWXO if _group_was_chosen(status) else stat.S_IRWXO | stat.S_IRWXG
            path.chmod(stat.S_IMODE(status.st_mode) & ~removed)


def _group_was_chosen(status: os.stat_result) -> bool:
    """Return False for the group that the owner's files get anyway, such as `users` or `staff`."""
    if status.st_mode & stat.S_IWGRP or status.st_gid != os.getegid():
        return True
    with suppress(KeyError):  # A container may have no names for them.
        group = grp.getgrgid(status.st_gid)
        # People were added to the owner's personal group, such as that of the user `benchfleet`.
        return group.gr_name == pwd.getpwuid(status.st_uid).pw_name and bool(group.gr_mem)
    return False
