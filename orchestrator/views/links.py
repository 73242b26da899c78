"""Addresses of the dashboard's pages, and of a repository's."""

import os
from urllib.parse import quote, urlencode

VARIABLE = "BENCHFLEET_DASHBOARD"
READ_ONLY = "BENCHFLEET_DASHBOARD_READ_ONLY"  # How the command tells its pages.


def page(name: str, **parameters: object) -> str:
    """Relative to the dashboard's own address."""
    given = {key: value for key, value in parameters.items() if value not in (None, "")}
    return f"{name}?{urlencode(given, doseq=True)}".removesuffix("?")


def to(name: str, **parameters: object) -> str | None:
    """None unless the user has given the dashboard's address."""
    address = quote(os.environ.get(VARIABLE, "").strip().rstrip("/"), safe=":/%[]")
    return f"{address}/{page(name, **parameters)}" if address else None


def commit(web_address: str | None, revision: str | None) -> str | None:
    """GitHub's, GitLab's and Gitea's form."""
    known = web_address and revision and web_address.startswith(("https://", "http://"))
    return f"{web_address}/commit/{quote(str(revision), safe='')}" if known else None
