"""Searches a repository's files."""

import re
from collections.abc import Mapping
from os.path import commonpath
from pathlib import Path, PurePosixPath
from typing import Any

Files = Mapping[str, Path]
Keys = dict[str, Any]  # Of a table in benchfleet.toml.

_READ_BYTES = 1 << 18  # Of each file: enough to tell what it is.
_OF_OTHERS = re.compile(r"(^|/)(third.?party|_?vendor(ed)?|extern(al)?|testdata|site-packages)/")


def text_of(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_READ_BYTES)


def having(files: Files, name: str, content: str) -> list[str]:
    """Return the project's own files whose name and content match, the shallowest first."""
    named = (
        own
        for own in files
        if re.fullmatch(name, PurePosixPath(own).name) and not _OF_OTHERS.search(own)
    )
    found = (file for file in named if re.search(content, text_of(files[file]), re.MULTILINE))
    return sorted(found, key=lambda file: (file.count("/"), file))


def folder_of(*names: str) -> str:
    return commonpath([PurePosixPath(name).parent for name in names]) or "."
