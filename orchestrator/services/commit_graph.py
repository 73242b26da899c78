"""A repository's commits, as the search for culprits walks them."""

from dataclasses import dataclass

from benchfleet.orchestrator.services.sources.git import Repository


@dataclass(frozen=True)
class CommitGraph:
    repository: Repository

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.repository.maybe("merge-base", "--is-ancestor", older, newer) is not None

    def line(self, oldest: str, newest: str) -> list[str]:
        """Return the commits from one to the other, along first parents wherever those lead there.

        Each has `oldest` as an ancestor, so none lacks a change that `oldest` has.
        """
        between = f"{oldest}..{newest}"
        listed = self.repository.git("rev-list", "--ancestry-path", "--parents", between, "--")
        parents_of = {commit: parents for commit, *parents in map(str.split, listed.splitlines())}
        on_the_way, line = {oldest, *parents_of}, [newest]
        while line[-1] != oldest:
            line.append(next(parent for parent in parents_of[line[-1]] if parent in on_the_way))
        return line[::-1]

    def merged_branches(self, parent: str, commit: str) -> list[tuple[str, str]]:
        """Return the fork and the tip of each branch that a commit merged into this parent."""
        tips = self.repository.git("rev-parse", f"{commit}^@").split()
        forks = {tip: self.repository.maybe("merge-base", parent, tip) for tip in tips}
        return [(fork, tip) for tip, fork in forks.items() if fork and fork != tip]
