"""Finds the benchmark scripts that a shell command runs, to tell when one was edited."""

import re

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.projects.python_source import digest

_BENCH = re.compile(r"(?<![a-z])(micro)?bench", re.IGNORECASE)


def benchmark_files(tree: Tree, command: str) -> dict[str, str]:
    """Return a hash of each text file that a command names, if "bench" begins a word of its path.

    Any other file that it names may be the code under test.
    """
    words, top = re.findall(r"[\w./-]+", command), tree.folder
    paths = [top / word for word in words if _BENCH.search(word) and word[0] != "/"]
    if "cargo" in words:
        paths += [*top.glob("benches/**/*.rs"), *top.glob("*/benches/**/*.rs")]
    return {
        str(path.relative_to(top)): digest(content)
        for path in paths
        if tree.is_source(path) and b"\0" not in (content := path.read_bytes())
    }
