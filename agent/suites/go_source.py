"""The benchmarks and sub-benchmarks that Go's test files declare."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from benchfleet.agent.projects.inventory import ANY_PARTS, Declared, whole_part
from benchfleet.agent.projects.native_source import Source, Span, literal

_BENCHMARK = re.compile(r"^func (Benchmark(?![a-z])\w*)\(", re.MULTILINE)
_CONSTRAINT = re.compile(r"^//(?:go:build| \+build) (.*)", re.MULTILINE)


def is_seen_by_go(file: str) -> bool:
    parts = PurePosixPath(file).parts
    return not any(part in ("testdata", "vendor") or part.startswith(("_", ".")) for part in parts)


def package_of(source: Source) -> str:
    return str(PurePosixPath(source.file).parent)


def benchmarks(source: Source) -> list[Span]:
    names = _BENCHMARK.findall(source.code)
    return [function for function in source.functions if function.name in names]


def declared(source: Source) -> Iterator[Declared]:
    package, runs = package_of(source), list(source.calls("Run"))
    tags = _CONSTRAINT.search(source.text)
    why_not = f'its build tags, "{tags[1]}", leave it out: add -tags=NAME to args' if tags else ""
    for function in benchmarks(source):
        body = source.digest(source.without_name(function))
        name, line = function.name, source.line(function)
        yield Declared(name, source.file, line, body, package, why_not=why_not)
        for run in filter(function.holds, runs):
            if (
                (label := literal(run.first))
                and run.arguments[1:2]
                and _is_of(source, function, run)
            ):
                label = label.replace(" ", "_")
                yield Declared(
                    f"{name}/{label}",
                    source.file,
                    source.line(run),
                    source.digest(*run.arguments[1:]),
                    package,
                    f"{name}/{ANY_PARTS}{whole_part(label)}",
                    "its function did not run it",
                )


def _is_of(source: Source, function: Span, run: Span) -> bool:
    """Return whether a call of `Run` is that of a `testing.B`."""
    receiver = re.search(r"(\w+)\.$", source.code[function.start : run.start])
    typed = receiver and rf"\b{receiver[1]}\s+\*testing\.B\b"
    return bool(typed and re.search(typed, source.code[function.start : run.start]))
