"""Places imported results in a clone's history."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from benchfleet.agent.formats import asv
from benchfleet.agent.formats.entry import Entry, Remark, Remarks
from benchfleet.agent.projects import config
from benchfleet.orchestrator.model.options import USUAL_MAIN_BRANCHES
from benchfleet.orchestrator.services.sources.git import Repository

_ELSEWHERE = "(another branch)"
_LEAST_DIGITS = 7
_UNKNOWN = Remark("the clone lacks some of its commits, which are ordered by the file's dates")


@dataclass(frozen=True)
class Clone:
    """What an import needs to know of a repository. It can travel to a server."""

    project: str
    asv_suite: str
    on_main: tuple[str, ...]
    positions: dict[str, int]
    subjects: dict[str, str]

    @classmethod
    def read(cls, folder: Path, main_branch: str | None) -> "Clone":
        repository = Repository.around(folder)
        file = repository.root / config.FILE
        configured = config.parse(file.read_text(encoding="utf-8-sig")) if file.is_file() else None
        suites = (
            suite.name for suite in (configured.suite if configured else ()) if suite.kind == "asv"
        )
        named = main_branch or (configured and configured.branch)
        branches = [named] if named else USUAL_MAIN_BRANCHES
        found = (repository.find(remote + name) for name in branches for remote in ("", "origin/"))
        tips = list(filter(None, found)) or ["HEAD"]
        on_main = tuple(repository.git("rev-list", *tips, "--").split())
        project = configured.project if configured else repository.root.name
        commits = repository.positions(), repository.subjects("--all")
        return cls(project, next(suites, asv.SUITE), on_main, *commits)

    @cached_property
    def _on_main(self) -> set[str]:
        return set(self.on_main)

    @cached_property
    def _commits(self) -> list[str]:
        return sorted(self.positions)

    def _commit(self, revision: str) -> str | None:
        start = bisect_left(self._commits, revision)
        fitting = [
            commit for commit in self._commits[start : start + 2] if commit.startswith(revision)
        ]
        return fitting[0] if len(fitting) == 1 and len(revision) >= _LEAST_DIGITS else None

    def position_of(self, revision: str) -> int | None:
        commit = self._commit(revision.lower())
        return self.positions[commit] if commit else None

    def place(self, entry: Entry, remark: Remarks) -> None:
        origin = entry.origin
        if origin.environment and origin.environment.get("harness") == "asv":
            entry.case = self.asv_suite + entry.case.removeprefix(asv.SUITE)
        if origin.revision and (commit := self._commit(origin.revision.lower())):
            committed = datetime.fromtimestamp(self.positions[commit], UTC)
            branch = None if commit in self._on_main else origin.branch or _ELSEWHERE
            origin = replace(origin, revision=commit, subject=self.subjects.get(commit))
            entry.origin = replace(origin, committed=committed, branch=branch)
        elif origin.revision:
            remark(_UNKNOWN)
