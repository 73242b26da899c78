"""Gives a commit's Git LFS files their content, so that both sides of a gate have the same kind."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.projects.omissions import lfs_object
from benchfleet.orchestrator.services.sources.git import Repository


def resolve(repository: Repository, files: dict[str, Path], commit: str) -> dict[str, Path]:
    """Replace the pointers among a commit's exported files, and return the files.

    A file that the working tree has only as a pointer stays one, since head gets it that way.
    """
    for name, exported in files.items():
        working = repository.root / name
        if not (wanted := lfs_object(exported)) or lfs_object(working):
            continue
        folder = next(parent for parent in working.parents if (parent / ".git").exists())
        owner = Repository(folder)  # It may be a submodule.
        stored = _storage(owner) / "objects" / wanted[:2] / wanted[2:4] / wanted
        if not (stored.is_file() or _has_content(working, wanted)):
            _download(owner, exported, working)
        if source := next((file for file in (stored, working) if _has_content(file, wanted)), None):
            shutil.copyfile(source, exported)
        elif working.exists() or _storage(owner).exists():
            raise NothingToCompare(
                f"{name} is in Git LFS, and this clone lacks its content at {commit[:12]}. "
                f"Run: git lfs fetch origin {commit}"
            )
    return files


def _has_content(file: Path, object_id: str) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest() == object_id


def _storage(repository: Repository) -> Path:
    common = repository.root / repository.git("rev-parse", "--git-common-dir")
    return common / (repository.maybe("config", "lfs.storage") or "lfs")


def _download(repository: Repository, pointer: Path, working: Path) -> None:
    """Fetch an object into the clone's store, if a checkout by the user would do that too."""
    if smudge := repository.maybe("config", "filter.lfs.smudge"):
        skip = ["--skip"] if "--skip" in smudge else []
        command = ["lfs", "smudge", *skip, "--", working.name]
        with suppress(BadInput):
            repository.output(*command, given=pointer.read_bytes())
