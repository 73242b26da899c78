"""Finds what `git archive` has left out of a snapshot, which benchfleet's own snapshots have."""

import re
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from benchfleet.agent import tars
from benchfleet.agent.builds.archive import MAX_UNPACKED_BYTES

_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\n.*?oid sha256:(\w{64})", re.S
)
_MAX_POINTER_BYTES = 1024  # By the format's specification.
_EXPORT_IGNORE = re.compile(r'^[ \t]*("[^"\n]*"|[^#\s]\S*)[ \t](?:.*[ \t])?export-ignore\b', re.M)
# No build or benchmark reads these.
_HARMLESS = (
    *(".gitignore", ".github", ".gitlab*", ".mailmap", ".editorconfig", ".clang-*", ".vscode"),
    *(".travis.yml", "*appveyor.yml", ".circleci", ".pre-commit-config.yaml", "*codecov.yml"),
    *(".readthedocs.y*ml", ".git-blame-ignore-revs", "*.md"),
)


def lfs_object(file: Path) -> str | None:
    """Return the hash of the content that a file points to, if it is a pointer of Git LFS."""
    if file.is_symlink() or not file.is_file() or file.stat().st_size > _MAX_POINTER_BYTES:
        return None
    pointer = _LFS_POINTER.match(file.read_bytes())
    return pointer[1].decode() if pointer else None


def of_git_archive(snapshot: bytes, tree: Path) -> Iterator[str]:
    """Describe each thing that a snapshot lacks, given the folder into which it was unpacked."""
    if not _is_from_git_archive(snapshot):
        return
    folders, parents = [], set[PurePosixPath]()
    for member, _ in tars.members(snapshot, MAX_UNPACKED_BYTES):
        name = PurePosixPath(member.name)
        parents.add(name.parent)
        if member.isdir():
            folders.append(name)
        elif member.isfile() and name.name == ".gitattributes":
            text = (tree / name).read_text(errors="replace")
            for pattern in _EXPORT_IGNORE.findall(text):
                if not _is_harmless(pattern):
                    yield f"what {name} marks export-ignore ({pattern})"
        elif lfs_object(tree / name):
            yield f"the content of {name}, which is in Git LFS"
    # Git tracks no empty folder, so one in its archive stands for something that was left out.
    for folder in folders:
        if folder not in parents and not _is_harmless(str(folder)):
            yield f"the files in {folder}/, which is a submodule or is marked export-ignore"


def _is_from_git_archive(snapshot: bytes) -> bool:
    """Git notes the commit. For a bare tree it notes nothing, but its way of writing shows."""
    listed_folders = {""}
    for member, _ in tars.members(snapshot, MAX_UNPACKED_BYTES):
        if "comment" in member.pax_headers:
            return True
        has_gits_owner_and_mode = member.uname == "root" and member.mode in (0o664, 0o775, 0o777)
        follows_its_folder = member.name.rpartition("/")[0] in listed_folders
        if member.name == "." or not (has_gits_owner_and_mode and follows_its_folder):
            return False
        if member.isdir():
            listed_folders.add(member.name)
    return True


def _is_harmless(pattern: str) -> bool:
    parts = pattern.strip('"').split("/")
    return any(fnmatch(part, harmless) for part in parts for harmless in _HARMLESS)
