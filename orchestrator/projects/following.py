"""Gives a queued run of a git URL its sources. The coordinator's machine fetches them."""

import hashlib
import re
from dataclasses import replace

from benchfleet.agent.errors import BadInput
from benchfleet.agent.folders import cache_folder
from benchfleet.orchestrator.projects.checkout import Checkout
from benchfleet.orchestrator.projects.git import Repository
from benchfleet.orchestrator.records import Request, State
from benchfleet.orchestrator.store import runs
from benchfleet.orchestrator.store.database import Database, DatabaseUnavailable


def check(request: Request) -> None:
    """Everyone who can read the database can read the URL."""
    url, branch = request.repository or "", request.branch or ""
    if re.search(r"^https?://[^/]*@|://[^/]*:[^/]*@", url):
        raise BadInput(
            "the repository's URL holds a user name or password: give the coordinator's user an "
            "SSH key or a git credential helper instead"
        )
    if url.startswith("-") or "::" in url.partition("/")[0] or re.search(r"^[-+]|[:\s]", branch):
        raise BadInput(f'"{url}" is not a git URL, or "{branch}" is not a branch')


def fetch_waiting(database: Database) -> None:
    with database.reading() as transaction:
        waiting = [it for it in runs.awaiting_jobs(transaction, None) if it.request.unfetched]
    for run in waiting:
        try:
            request = _fetch(database, run.request)
        except DatabaseUnavailable:
            raise
        except Exception as error:  # One run that cannot be fetched stops no other.
            with database.writing() as transaction:
                runs.end(transaction, run.id, State.FAILED, f"{run.request.repository}: {error}")
        else:
            with database.writing() as transaction:
                runs.set_request(transaction, run.id, request)


def _fetch(database: Database, request: Request) -> Request:
    check(request)
    url = str(request.repository)
    folder = cache_folder() / "clones" / hashlib.sha256(url.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    clone = Repository(folder)
    clone.git("init", "--quiet")
    clone.git("config", "remote.origin.url", url)
    clone.git("fetch", "--quiet", "--force", "origin", request.branch or "HEAD")
    clone.git("checkout", "--quiet", "--force", "--detach", "FETCH_HEAD")
    clone.git("submodule", "sync", "--quiet", "--recursive")
    clone.git("submodule", "update", "--quiet", "--init", "--force", "--recursive")
    fetched = Checkout(folder).measuring(database, request, clone.commit("HEAD"), request.branch)
    if request.branch:
        return fetched
    # The clone is detached, but a remote's HEAD is its main branch.
    return replace(fetched, sources=(replace(fetched.sources[0], feeds_history=True),))
