"""Ranks a revision's files by age, so that a build tool sees which products are out of date."""

from collections.abc import Collection, Mapping
from pathlib import Path

from benchfleet.orchestrator.services.sources.git import Repository
from benchfleet.orchestrator.services.sources.untracked import folders_of
from benchfleet.orchestrator.services.sources.working_tree import WorkingTree

_COMMITS = 500  # That are read. Files that none of them changed count as equally old.


def of_commit(repository: Repository, commit: str, names: Collection[str]) -> dict[str, int]:
    """Rank files from 0, by the commit that last changed each.

    Within a commit, a file that it adds is older than one that it edits: it may be a product that
    was made before the edit.
    """
    options = ("--date-order", "--no-renames", "--no-show-signature", "--ignore-submodules=none")
    shown = ("-c", "--root", "--name-status", "--format=%x01", "-z")
    # A partial clone may lack old trees. Its files then count as equally old.
    log = repository.maybe("log", f"-{_COMMITS}", *options, *shown, commit, "--") or ""
    commits, last_change = log.split("\x01"), dict[str, tuple[int, bool]]()
    for commits_back, changes in enumerate(commits):
        fields = changes.lstrip("\0\n").split("\0")
        for status, name in zip(fields[::2], fields[1::2], strict=False):
            last_change.setdefault(name, (len(commits) - commits_back, status != "A"))

    def age(name: str) -> tuple[int, bool]:
        """A submodule's files have the age of its entry."""
        entries = (entry for entry in (name, *folders_of(name)) if entry in last_change)
        return last_change.get(next(entries, name), (0, False))

    ages = {name: age(name) for name in names}
    places = {age: place for place, age in enumerate(sorted(set(ages.values())))}
    return {name: places[age] for name, age in ages.items()}


def of_working_tree(repository: Repository, head: str | None, tree: WorkingTree) -> dict[str, int]:
    """Rank edited files above the others, and untracked ones, which may be products, below 0."""
    ranks = of_commit(repository, head, tree.tracked) if head else {}
    edited = {name: path for name, path in tree.tracked.items() if name in tree.changed}
    ranks |= _by_time(edited, first=max(ranks.values(), default=0) + 1)
    return ranks | _by_time(tree.taken, first=-len(tree.taken))


def _by_time(files: Mapping[str, Path], first: int) -> dict[str, int]:
    times = {name: path.lstat().st_mtime_ns for name, path in files.items()}
    places = {time: place for place, time in enumerate(sorted(set(times.values())), first)}
    return {name: places[time] for name, time in times.items()}
