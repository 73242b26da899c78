"""The clones that `serve` keeps of the repositories that schedules follow."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from benchfleet.agent.folders import cache_folder
from benchfleet.orchestrator.services.sources.checkout import Checkout
from benchfleet.orchestrator.services.sources.git import Repository


def fetched(url: str, branch: str | None) -> Checkout:
    """Return a clone that stands at the branch's newest commit."""
    Repository(_folder(url)).follow(url, branch or "HEAD")
    return Checkout(_folder(url))


def clone_with(url: str, branch: str | None, commits: Sequence[str | None]) -> Checkout:
    """Return a clone, and fetch only if it lacks one of the commits."""
    kept = Repository(_folder(url))
    if (kept.root / ".git").exists() and all(map(kept.find, filter(None, commits))):
        return Checkout(kept.root)
    return fetched(url, branch)


def _folder(url: str) -> Path:
    return cache_folder() / "clones" / hashlib.sha256(url.encode()).hexdigest()[:16]
