"""The benchmarks that Rust sources declare for criterion."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from benchfleet.agent.projects.inventory import ANY_PARTS, Declared, whole_part
from benchfleet.agent.projects.native_source import Source, Span, literal

MENTIONS = r"[Cc]riterion|bench_function|bench_with_input"

_NEW_ID = re.compile(r'(?:\w+::)*BenchmarkId::new\(\s*("(?:[^"\\]|\\.)*")\s*,.*', re.DOTALL)
_TAKES_CRITERION = re.compile(r"[^{]*&\s*mut\s+(?:\w+::)?Criterion\b")
_UNCUT = 90  # Characters of a name that are sure to be listed: criterion cuts it at 100 bytes.
_IN_NO_GROUP = "its function is in no criterion_group!"


def declared(sources: Sequence[Source]) -> Iterator[Declared]:
    words = Counter(word for source in sources for word in re.findall(r"\w+", source.code))
    for source in sources:
        calls, groups = list(source.calls("bench_function|bench_with_input")), _groups(source)
        for function in source.functions:
            inside = list(filter(function.holds, calls))
            takes_criterion = _TAKES_CRITERION.match(source.code, function.start, function.end)
            why_not = _IN_NO_GROUP if takes_criterion and words[function.name] == 1 else ""
            found = [_declared(source, function, call, groups, why_not) for call in inside]
            yield from found
            if why_not and not found:
                line, never = source.line(function), "(?!)"
                yield Declared(function.name, source.file, line, "", pattern=never, why_not=why_not)


def _groups(source: Source) -> list[tuple[str, Span]]:
    """Return each call that opens a group, with the variable that holds the group."""
    found = []
    for call in source.calls("benchmark_group"):
        before = source.code[source.code.rfind(";", 0, call.start) + 1 : call.start]
        variable = re.search(r"\blet\s+(?:mut\s+)?(\w+)[^{}]*$", before)
        found.append((variable[1] if variable else "", call))
    return found


def _declared(
    source: Source, function: Span, call: Span, groups: Sequence[tuple[str, Span]], why_not: str
) -> Declared:
    """A case is named GROUP/FUNCTION/PARAMETER, where any two of those may be absent."""
    receiver = re.search(r"(\w+)\s*\.\s*$", source.code[function.start : call.start])
    opened = [
        literal(group.first)
        for variable, group in groups
        if receiver and variable == receiver[1] and function.start < group.start < call.start
    ]
    group, with_parameter = opened[-1] if opened else None, _NEW_ID.fullmatch(call.first)
    label = literal(with_parameter[1] if with_parameter else call.first)
    name = "/".join(filter(None, (group, label)))
    pattern = whole_part(name) if len(name.encode()) < _UNCUT else re.escape(name[: _UNCUT // 4])
    if not group:
        pattern = ANY_PARTS + pattern if label else "(.*)"
    return Declared(
        name or function.name,
        source.file,
        source.line(call),
        source.digest(*call.arguments[1:]),
        pattern=pattern,
        why_not=why_not,
        is_computed=not label,
    )
