"""A project in a git repository, and snapshots of its revisions."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from benchfleet.agent.builds import archive
from benchfleet.agent.errors import BadInput
from benchfleet.agent.projects import config
from benchfleet.agent.projects.config import FILE, InterpretedSuite
from benchfleet.orchestrator.model.options import USUAL_MAIN_BRANCHES
from benchfleet.orchestrator.model.orders import FromCheckout
from benchfleet.orchestrator.model.runs import Source
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.sources import ages, lfs
from benchfleet.orchestrator.services.sources.git import Repository
from benchfleet.orchestrator.services.sources.project_file import find_config, read_config
from benchfleet.orchestrator.services.sources.working_tree import WorkingTree, listed

_log = logging.getLogger(__name__)
MOST_REVISIONS = 1000  # In one range; more is surely a mistake.


@dataclass(frozen=True)
class Packed:
    source: Source
    archive: bytes


class Checkout:
    def __init__(self, folder: Path) -> None:
        self.repository = Repository.around(folder)
        stray = find_config(folder)
        if stray and stray.parent.resolve() != self.repository.root:
            raise BadInput(f"{stray} must be at the repository's root, {self.repository.root}")

    def pack(self, commit: str | None, lender: str | None = None) -> Packed:
        """Pack a commit, taking what it lacks from `lender`. None is the working tree."""
        repository, revision = self.repository, commit or self.repository.find("HEAD")
        with _naming_unreadable_files(), tempfile.TemporaryDirectory() as scratch:
            files = self._files(commit, Path(scratch, "own"))
            where = f"{FILE} of {commit[:12]}" if commit and FILE in files else FILE
            if commit and (FILE not in files or any(_missing_paths(files, where))):
                _borrow(files, self._files(lender, Path(scratch, "lent")), where)
            if FILE not in files:
                raise BadInput(f"there is no {FILE} in {repository.root} (see: benchfleet init)")
            if commit:
                ranks = ages.of_commit(repository, commit, files)
            else:
                ranks = ages.of_working_tree(repository, revision, self._working_tree)
                for line in self._working_tree.describe():
                    _log.warning("%s", line)
            text, packed = read_config(files[FILE], where), archive.pack(files, ranks)
        dirty = not commit and (not revision or self._working_tree.dirty)
        position = repository.position(revision) if revision else None
        source = Source(archive.key_of(packed), text, revision, dirty, position=position)
        tag = repository.version_tag(revision) if revision else None
        subject = repository.subjects("-1", revision)[revision] if revision else None
        return Packed(replace(source, tag=tag, subject=subject), packed)

    def _files(self, commit: str | None, folder: Path) -> dict[str, Path]:
        if commit:
            return lfs.resolve(self.repository, self.repository.export(commit, folder), commit)
        return self._working_tree.files

    @cached_property
    def _working_tree(self) -> WorkingTree:
        return WorkingTree.read(self.repository)

    def commits(self, revisions: str) -> list[str]:
        """Return one commit, or those of A..B along first parents, oldest first."""
        first, is_range, last = revisions.partition("..")
        if not is_range:
            return [self.repository.commit(revisions)]
        ends = "..".join(self.repository.commit(end or "HEAD") for end in (first, last))
        found = self.repository.git("rev-list", "--first-parent", "--reverse", ends, "--").split()
        if not 0 < len(found) <= MOST_REVISIONS:
            raise BadInput(f"{revisions} has {len(found)} commits: give 1 to {MOST_REVISIONS}")
        return found

    def fork_and_head(self, base: str, head: str | None) -> tuple[Packed, Packed]:
        """Pack the merge base of base and head, and head, which by default is the working tree."""
        commit = self.repository.commit(head) if head else None
        fork = self.repository.merge_base(base, commit or self.repository.commit("HEAD"))
        # A head that has to borrow its own file has nothing to lend.
        lender = commit if commit and self.repository.has_file(commit, FILE) else None
        with ThreadPoolExecutor(1) as thread:  # Git and zlib, which do most of it, need no GIL.
            older = thread.submit(self.pack, fork, lender)
            newer = self.pack(commit)
            return older.result(), newer

    def on_branch(self, commit: str | None, branch: str | None) -> Packed:
        """Pack a revision, and work out its branch. Only the main branch's commits feed history."""
        repository, source = self.repository, (packed := self.pack(commit)).source
        named = config.parse(source.config).branch
        mains, detached = (named,) if named else USUAL_MAIN_BRANCHES, False
        if not branch and source.revision:
            known = list(filter(repository.find, mains))
            having = (main for main in known if repository.contains(main, source.revision or ""))
            branch = next(having, None) or (None if commit else repository.branch())
            # A detached checkout, as CI makes of a pull request, may have no branch at all.
            detached = not branch and bool(known or not repository.branch())
        on_main = not detached and branch in (None, *mains)
        if on_main and source.dirty and not self._working_tree.changed and source.revision:
            _log.warning(
                "These results will not join the history, because the commit lacks %s. To measure "
                "the commit itself, give --revision HEAD, or list those files in .gitignore.",
                listed(self._working_tree.taken),
            )
        feeds = on_main and not source.dirty
        return replace(packed, source=replace(source, branch=branch, feeds_history=feeds))

    def upload(self, lab: Lab, sides: Sequence[Packed]) -> tuple[Source, ...]:
        """Store the sides' snapshots, and return their descriptions."""
        for side in sides:
            lab.snapshots.add(side.archive)
        return tuple(side.source for side in sides)

    def origin(self) -> FromCheckout:
        repository = self.repository
        return FromCheckout(checkout=str(repository.root), web_address=repository.web_address())


@contextmanager
def _naming_unreadable_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"cannot pack the sources: {error}") from None


def _missing_paths(files: Mapping[str, Path], where: str) -> Iterator[str]:
    """Yield the paths of Python suites at which there is no file."""
    for suite in config.parse(read_config(files[FILE], where)).suite:
        if isinstance(suite, InterpretedSuite) and not _under(files, suite.path):
            yield suite.path


def _under(files: Mapping[str, Path], path: str) -> dict[str, Path]:
    names = (name for name in files if path in (".", name) or name.startswith(f"{path}/"))
    return {name: files[name] for name in names}


def _borrow(files: dict[str, Path], lent: Mapping[str, Path], where: str) -> None:
    if FILE in lent:
        files.setdefault(FILE, lent[FILE])
    if FILE in files:
        for path in _missing_paths(files, where):
            files |= _under(lent, path)
