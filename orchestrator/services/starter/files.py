"""Searches a repository's files."""

import re
from collections.abc import Mapping
from os.path import commonpath
from pathlib import Path, PurePosixPath
from typing import Any

Files = Mapping[str, Path]
Keys = dict[str, Any]  # Of a table in benchfleet.toml.

_READ_BYTES = 1 << 18  # Of each file: enough to tell what it is.
_OF_OTHERS = re.compile(
    r"(^|/)((third|3rd).?party|_?vendor(ed)?|extern(als?)?|_?deps|dependencies|subprojects|testdata"
    r"|site-packages|node_modules)/",
    re.IGNORECASE,
)


def text_of(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_READ_BYTES)


def is_the_projects(name: str) -> bool:
    """Return whether a file is the project's, and not a copy of another's."""
    return not _OF_OTHERS.search(name)


def having(files: Files, name: str, content: str) -> list[str]:
    """Return the project's own files whose name and content match, the shallowest first."""
    named = (
        file
        for file in files
        if re.fullmatch(name, PurePosixPath(file).name) and is_the_projects(file)
    )
    found = (file for file in named if re.search(content, text_of(files[file]), re.MULTILINE))
    return sorted(found, key=lambda file: (file.count("/"), file))


def folder_of(*names: str) -> str:
    return commonpath([PurePosixPath(name).parent for name in names]) or "."
