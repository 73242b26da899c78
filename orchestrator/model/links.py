"""Addresses of the dashboard's pages, and of a repository's."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from benchfleet.orchestrator.model.results import Series

VARIABLE = "BENCHFLEET_DASHBOARD"
READ_ONLY = "BENCHFLEET_DASHBOARD_READ_ONLY"  # How the command tells its pages.


def page(name: str, **parameters: object) -> str:
    """Return a page's address, relative to the dashboard's own."""
    given = {key: value for key, value in parameters.items() if value not in (None, "")}
    return f"{name}?{urlencode(given, doseq=True)}".removesuffix("?")


def to(name: str, **parameters: object) -> str | None:
    """Return a page's whole address, if the user has given the dashboard's."""
    address = quote(os.environ.get(VARIABLE, "").strip().rstrip("/"), safe=":/%[]")
    return f"{address}/{page(name, **parameters)}" if address else None


def history(series: Series, **parameters: object) -> str:
    metric = None if series.metric.is_first else series.metric.name
    return page("history", project=series.project, case=series.case, metric=metric, **parameters)


def commit(web_address: str | None, revision: str | None) -> str | None:
    """Return a commit's page, in the form that GitHub, GitLab and Gitea share."""
    known = web_address and revision and web_address.startswith(("https://", "http://"))
    return f"{web_address}/commit/{quote(str(revision), safe='')}" if known else None


@dataclass(frozen=True)
class Forges:
    """The web address of each project's repository, where that is known."""

    addresses: Mapping[str, str | None]

    def commit(self, project: str | None, revision: str | None) -> str | None:
        return commit(self.addresses.get(project or ""), revision)
