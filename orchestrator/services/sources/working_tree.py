"""The files of a working tree that go into its snapshot, and what to tell the user of them."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchfleet.agent.projects.config import FILE
from benchfleet.orchestrator.model.wording import counted
from benchfleet.orchestrator.services.sources.git import Repository
from benchfleet.orchestrator.services.sources.untracked import Reason, folders_of, left_out

_MOST_NAMED = 30  # In one line.
_MOST_IN_A_FOLDER = 5  # Beyond so many files, a line names their folder.


@dataclass(frozen=True)
class WorkingTree:
    tracked: dict[str, Path]
    changed: set[str]  # Tracked files that differ from HEAD, the deleted ones included.
    taken: dict[str, Path]  # Untracked files that travel.
    left_out: dict[str, Reason]
    absent_submodules: list[str]

    @classmethod
    def read(cls, repository: Repository) -> "WorkingTree":
        root, status = repository.root, repository.status()
        # It travels even where git ignores it. It is no change: a commit without it borrows it.
        if (root / FILE).is_file():
            status.untracked.pop(FILE, None)
            status.tracked[FILE] = root / FILE
        reasons = left_out(root, status.tracked, status.untracked)
        taken = {name: path for name, path in status.untracked.items() if name not in reasons}
        return cls(status.tracked, status.changed, taken, reasons, status.absent_submodules)

    @property
    def files(self) -> dict[str, Path]:
        return self.tracked | self.taken

    @property
    def dirty(self) -> bool:
        """Whether its snapshot differs from that of its commit."""
        return bool(self.changed or self.taken)

    def describe(self) -> Iterator[str]:
        """Yield lines that name each untracked file, as taken or as left out."""
        if self.taken:
            yield f"Untracked, and sent with the sources: {listed(self.taken)}"
        for reason in Reason:
            if names := [name for name, why in self.left_out.items() if why is reason]:
                yield f"Untracked, and left out as {reason}: {listed(names)}"
        if self.left_out:
            yield "If the build or a benchmark needs one of them, run: git add FILE"
        if self.absent_submodules:
            yield (
                f"Submodules that are not checked out, and so left out: "
                f"{listed(self.absent_submodules)}. To get them, run: git submodule update --init"
            )


def listed(names: Collection[str]) -> str:
    """Return the names of files for one line, with a folder in place of many files in it."""
    totals = Counter(folder for name in names for folder in folders_of(name))
    shown = set()
    for name in names:
        full = [folder for folder in folders_of(name) if totals[folder] > _MOST_IN_A_FOLDER]
        # The innermost of those that hold the most.
        folder = max(reversed(full), key=totals.__getitem__, default=None)
        shown.add(f"{folder}/ ({counted(totals[folder], 'file')})" if folder else name)
    more = f", and {len(shown) - _MOST_NAMED} more" if len(shown) > _MOST_NAMED else ""
    return ", ".join(sorted(shown)[:_MOST_NAMED]) + more
