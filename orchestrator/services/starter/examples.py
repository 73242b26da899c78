"""The suite that a project gets if it has no benchmarks of a known kind."""

import re
from collections import Counter
from pathlib import PurePosixPath

from benchfleet.orchestrator.services.starter.files import Files, Keys, is_the_projects

_PYTHON = """\
# No benchmarks were found. In benchmarks/bench_*.py, write functions like this one:
#     def bench_sort():
#         data = list(range(1000, 0, -1))  # Set-up, which is not timed.
#         return lambda: sorted(data)
# Or use another kind: asv, pytest, google-benchmark, catch2, criterion, go, command or report."""
_COMMAND = """\
# No benchmarks were found. Name a command to time, or use another kind: google-benchmark,
# catch2, or report, for a program that does its own timing."""
_EXAMPLES: dict[str, tuple[str, Keys]] = {
    ".py .pyx": (_PYTHON, {"name": "python", "kind": "python", "path": "benchmarks"}),
    ".rs": (
        "# No benchmarks were found. Add a bench target that uses criterion.",
        {"name": "rust", "kind": "criterion", "path": "."},
    ),
    ".go": (
        "# No benchmarks were found. In a *_test.go file, write func BenchmarkX(b *testing.B).",
        {"name": "go", "kind": "go", "path": "."},
    ),
    ".c .h .cc .cpp .cxx .hpp .cu .f90 .zig .swift .java .kt .cs .js .ts .rb .jl .hs .ml": (
        _COMMAND,
        {"name": "cli", "kind": "command", "command": "./your-program its arguments"},
    ),
}
_NAMED_AS_A_BENCHMARK = re.compile(r"(.*?bench[^/]*)", re.IGNORECASE)
_MOST_NAMED = 5


def first_suite(files: Files) -> tuple[str, Keys]:
    """Return a comment and a suite, for the language in which most of the project is written."""
    sizes, lookalikes = Counter[str](), set()
    for name in filter(is_the_projects, files):
        suffix = PurePosixPath(name).suffix.lower()
        if language := next((key for key in _EXAMPLES if suffix in key.split()), None):
            sizes[language] += 1 + files[name].stat().st_size
            lookalikes.update(_NAMED_AS_A_BENCHMARK.findall(name)[:1])
    hint, suite = _EXAMPLES[max(_EXAMPLES, key=sizes.__getitem__)]
    if lookalikes:
        named = ", ".join(filter(str.isprintable, sorted(lookalikes)[:_MOST_NAMED]))
        hint += f"\n# These may be benchmarks, in a harness that benchfleet does not know: {named}"
    return hint, suite
