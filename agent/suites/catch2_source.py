"""The benchmarks that C++ sources have for Catch2, and the files whose tests may run them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from benchfleet.agent.projects.inventory import Declared, whole_part
from benchfleet.agent.projects.native_source import Source, Span, literal

_BENCHMARK = r"(?:CATCH_)?BENCHMARK(?:_ADVANCED)?"
_TEST = r"(?:CATCH_)?(?:\w*TEST_CASE\w*|SCENARIO\w*)"
_SECTION = r"(?:CATCH_)?(?:DYNAMIC_)?SECTION"
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)((?:\\\n|[^\n])*)", re.MULTILINE)
_CATCHES = re.compile(r"(INTERNAL_)?CATCH_.*|BENCHMARK(_ADVANCED)?|main")


def declared(sources: Sequence[Source]) -> Iterator[Declared]:
    for source in (source for source in sources if "BENCHMARK" in source.text):
        tests, sections = list(source.calls(_TEST)), list(source.calls(_SECTION))
        for call in source.calls(_BENCHMARK):
            test = next((test for test in tests if test.holds(call)), None)
            function = test or source.function_around(call)
            # Other libraries have a BENCHMARK too, outside any function.
            if call.block and function and not re.fullmatch(_BENCHMARK, function.name):
                around = [section for section in sections if section.holds(call)]
                yield _declared(source, call, function, around, in_test=bool(test))


def _declared(
    source: Source, call: Span, function: Span, sections: list[Span], *, in_test: bool
) -> Declared:
    """A case is named TEST/SECTION/BENCHMARK. Any part that is computed counts as a parameter."""
    test, name = _test_name(function) if in_test else None, literal(call.first)
    parts = [test, *(literal(section.first) for section in sections), name]
    is_plain = function.name.removeprefix("CATCH_") in ("TEST_CASE", "TEST_CASE_METHOD")
    if test is None:
        pattern = "(.*)"
    else:  # Catch2 adds to the name of a scenario, or of a template's test.
        pattern = re.escape(test) if is_plain else f"(Scenario: )?{re.escape(test)}(.*)"
    pattern += "".join("/(.*)" if part is None else f"/{re.escape(part)}" for part in parts[1:-1])
    pattern += "((?:/.*)?)/" + ("(.*)" if name is None else whole_part(name))
    spelled = [part for part in parts if part] or [source.file, function.name]
    place = ("/".join(spelled), source.file, source.line(call))
    return Declared(*place, source.digest(call.block), pattern=pattern, is_computed=name is None)


def _test_name(test: Span) -> str | None:
    return literal("".join(test.arguments[1:2]) if "METHOD" in test.name else test.first)


def stems_to_run(sources: Sequence[Source]) -> list[str]:
    """Return the files, as Catch2's tags name them, that use BENCHMARK or a helper that does."""
    helpers, using = {"BENCHMARK", "BENCHMARK_ADVANCED"}, set[str]()
    helpers |= {f"CATCH_{name}" for name in helpers}
    unsearched = set(helpers)
    while unsearched:
        use, found = re.compile(rf"\b(?:{'|'.join(map(re.escape, unsearched))})\b"), set[str]()
        for source in (source for source in sources if use.search(source.text)):
            using.add(PurePosixPath(source.file).stem)
            found |= _users(source, use)
        unsearched = found - helpers
        helpers |= found
    return sorted(using)


def _users(source: Source, use: re.Pattern[str]) -> set[str]:
    """Return the names of a file's functions and macros that have a use in them."""
    if "INTERNAL_CATCH_" in source.text:  # It is a copy of Catch2.
        return set()
    names = {macro[1] for macro in _MACRO.finditer(source.text) if use.search(macro[2])}
    names |= {
        function.name
        for function in source.functions
        if use.search(source.code, function.start, function.end)
    }
    return {name for name in names if not (_CATCHES.fullmatch(name) or re.fullmatch(_TEST, name))}
