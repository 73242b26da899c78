"""A run of a git URL. Once `serve` has fetched the branch, a ProjectRun takes its place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.fleet.request import Request
from benchfleet.orchestrator.jobs import recipes
from benchfleet.orchestrator.model.access import Caller, Scope
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import Effort
from benchfleet.orchestrator.model.wording import joined
from benchfleet.orchestrator.store.database import Transaction


@dataclass(frozen=True, kw_only=True)
class BranchRun(Effort, Request):
    type, ready = "branch", False

    repository: str
    branch: str | None = None

    def describe(self) -> str:
        return joined(joined(self.repository, self.branch, by=" "), self.setups_in_words(), by=", ")

    def counters(self) -> list[str]:
        return list(self.metrics)  # They are checked once the branch is fetched.

    def check(self) -> None:
        super().check()
        recipes.check_levels(self)
        url, branch = self.repository, self.branch or ""
        if not url.strip():
            raise BadInput("the repository's git URL is empty")
        if re.search(r"^https?://[^/]*@|://[^/]*:[^/]*@", url):  # Whoever reads runs reads the URL.
            raise BadInput(
                "the repository's URL holds a user name or password: give the coordinator's user "
                "an SSH key or a git credential helper instead"
            )
        # git would take these for an option, a remote helper or a refspec.
        bad_url = url.startswith("-") or "::" in url.partition("/")[0]
        if bad_url or re.search(r"^[-+]|[:\s]", branch):
            raise BadInput(f'"{url}" is not a git URL, or "{branch}" is not a branch')

    def require_of(self, transaction: Transaction, caller: Caller) -> None:
        # The server fetches with its own keys, and the project is known only afterwards.
        caller.require(Scope.ADMIN, action := "make the server fetch a repository")
        caller.require_whole_lab(action)

    def targets(self, nodes: Sequence[Node]) -> list[Node]:
        return selector.targets(self, nodes, for_project=True)
