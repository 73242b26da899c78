"""Turns a file's bytes into text: UTF-8, or the UTF-16 that Windows PowerShell writes."""

from collections.abc import Generator
from pathlib import Path

import webencodings


def decoded(content: bytes) -> str:
    return str(webencodings.decode(content, "utf-8", "strict")[0])


def lines_of(path: Path) -> Generator[str, None, None]:
    """Yield a file's lines with their endings, without holding it in memory."""
    with path.open("rb") as file:
        _, encoding = webencodings.decode(file.read(4), "utf-8")
    with path.open(encoding=encoding.codec_info.name, newline="") as file:
        for line in file:
            yield line.lstrip("\ufeff")  # Each part of a joined file may begin with this mark.
