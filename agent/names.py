"""The rules for names that users give: of cases, nodes, revisions, projects and units."""

import re
from collections import Counter
from collections.abc import Sequence

from benchfleet.agent.errors import BadInput

MAX_NAME = 500  # Characters; PostgreSQL cannot index much more.

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # A NUL, or a byte that was not UTF-8.
_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")  # Git's, in SHA-1 or SHA-256.


def check_name(name: str, what: str) -> None:
    """Refuse a name that is blank, too long, or not text that every database can store."""
    if not name.strip():
        raise BadInput(f"{what} is empty")
    if len(name) > MAX_NAME:
        raise BadInput(f"{what} has over {MAX_NAME} characters: {name[:60]!r}")
    if _UNSTORABLE.search(name):
        raise BadInput(f"{what} has a NUL, or bytes that are not UTF-8: {name[:60]!r}")


def storable(text: str) -> str:
    """Return the text without the characters that a database would refuse."""
    return _UNSTORABLE.sub("", text)


def told_apart(names: Sequence[str]) -> list[str]:
    """Number the names that occur more than once: "parse (1 of 2)", "parse (2 of 2)".

    The count is part of the name, so that adding a third one cannot pair the wrong two.
    """
    totals, seen, result = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        number = f" ({seen[name]} of {totals[name]})"
        result.append(name[: MAX_NAME - len(number)] + number if totals[name] > 1 else name)
    return result


def without_number(name: str) -> str:
    return re.sub(r" \(\d+ of \d+\)(?=(/(variant|isa)=[^/]+)*$)", "", name)


def is_hash(revision: str) -> bool:
    return bool(_HASH.fullmatch(revision))


def short_revision(revision: str | None, digits: int = 12) -> str:
    """Return a revision's label: the first digits of a hash, and any other name whole."""
    return revision[:digits] if revision and is_hash(revision) else revision or ""
