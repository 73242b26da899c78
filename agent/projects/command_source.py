"""Finds the benchmark scripts that a shell command runs, to tell when one was edited."""

import re
from contextlib import suppress
from pathlib import Path

from benchfleet.agent.projects.python_source import digest


def benchmark_files(tree: Path, command: str) -> dict[str, str]:
    """Return a hash of each text file that a command names, if "bench" is in its path.

    Any other file that it names may be the code under test.
    """
    words = re.findall(r"[\w./-]+", command)
    paths = [tree / word for word in words if "bench" in word.lower() and word[0] != "/"]
    if "cargo" in words:
        paths += [*tree.glob("benches/**/*.rs"), *tree.glob("*/benches/**/*.rs")]
    found = {}
    for path in paths:
        with suppress(OSError):  # Most words are no files.
            if b"\0" not in (content := path.read_bytes()):
                found[str(path.relative_to(tree))] = digest(content)
    return found
