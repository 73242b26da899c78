"""Whether a folder is on this machine's own disk, or may be shared with other machines."""

from pathlib import Path

import psutil

# The local kinds are listed, because there is no end to the others: NFS, SMB, Lustre, GPFS,
# BeeGFS, CephFS, a virtual machine's shared folder, and whatever is behind FUSE.
_LOCAL_KINDS = {
    "apfs", "bcachefs", "btrfs", "ecryptfs", "exfat", "ext2", "ext3", "ext4", "f2fs",
    "fuse.fuse-overlayfs", "fuseblk", "hfs", "jfs", "ntfs3", "overlay", "ramfs", "rootfs", "tmpfs",
    "ubifs", "vfat", "xfs", "zfs",
}  # fmt: skip


def is_local(path: Path) -> bool:
    """Return whether a path is on a file system that is known to be this machine's own."""
    return _kind_at(path) in _LOCAL_KINDS


def is_on_a_disk(path: Path) -> bool:
    """Return whether a path is local, and not in memory."""
    return _kind_at(path) in _LOCAL_KINDS - {"ramfs", "rootfs", "tmpfs"}


def _kind_at(path: Path) -> str | None:
    # Where two are mounted at one place, the later one hides the earlier.
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    path = path.resolve()
    return next((kinds[place] for place in (path, *path.parents) if place in kinds), None)
