"""The benchmarks that C++ sources register with Google Benchmark."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from benchfleet.agent.projects.inventory import Declared, whole_part
from benchfleet.agent.projects.native_source import Source, Span, literal

MENTIONS = r"BENCHMARK|RegisterBenchmark|benchmark\.h|::State\b"

_REGISTERING = (
    r"BENCHMARK(?:_TEMPLATE[12]?)?(?:_CAPTURE|_F|_DEFINE_F)?|BENCHMARK_NAMED|RegisterBenchmark"
    r"|BENCHMARK_(?:RANGE2?|WITH_ARG2?|WITH_UNIT)"
)
_TAKES_STATE = re.compile(r"[^{]*?\(\s*(?:::)?(?:benchmark|bm)::State\s*&")
_DISABLED = "DISABLED_"


def declared(sources: Sequence[Source]) -> Iterator[Declared]:
    code, words = defaultdict[str, dict[str, str]](dict), Counter[str]()
    macros = {name for source in sources for name in re.findall(r"#\s*define\s+(\w+)", source.text)}
    for source in sources:
        words.update(re.findall(r"\w+", source.text if "#define" in source.text else source.code))
        for function in source.functions:
            code[function.name][source.file] = source.without_name(function)
    for source in sources:
        renamings, fixtures = list(source.calls("Name")), list(source.calls("BENCHMARK_REGISTER_F"))
        for call in source.calls(_REGISTERING):
            # A fixture's settings follow a macro of their own.
            chain = next(
                (fixture for fixture in fixtures if fixture.arguments == call.arguments[:2]), call
            )
            end = chain.end if chain.block else source.code.find(";", chain.end)
            names = (renaming.first for renaming in renamings if chain.end <= renaming.start < end)
            found = _registered(source, call, next(names, None), code)
            if found and call.first not in macros:  # The preprocessor would give it another name.
                yield found
        for function in source.functions:
            is_unused = words[function.name] == 1 and not function.name.startswith("BENCHMARK")
            if is_unused and _TAKES_STATE.match(source.code, function.start):
                body, line = source.digest(source.without_name(function)), source.line(function)
                yield Declared(
                    function.name, source.file, line, body, why_not="it is not registered"
                )


def _registered(
    source: Source, call: Span, new_name: str | None, code: dict[str, dict[str, str]]
) -> Declared | None:
    """Return what a macro or a call registers, unless its name is computed."""
    function, others, name = call.first, call.arguments[1:], call.first
    is_fixture, is_template = call.name.endswith("_F"), "TEMPLATE" in call.name
    if not function or bool(call.block) != is_fixture:  # Such as Catch2's BENCHMARK.
        return None
    label = ""
    if call.name == "RegisterBenchmark":
        function, others, name = "".join(others[:1]), others[1:], literal(name) or ""
    elif others and (is_fixture or call.name.endswith(("_CAPTURE", "_NAMED"))):
        at = 0 if is_fixture or not is_template else 2 if "2" in call.name else 1
        label, others = "".join(others[at : at + 1]), (*others[:at], *others[at + 1 :])
    if new_name is not None:
        name, label, is_template = literal(new_name) or "", "", False
    if not name:
        return None
    # The preprocessor respaces template arguments, so they count as a parameter.
    stem, bracket, _ = name.partition("<") if name == function else (name, "", "")
    pattern = re.escape(stem) + ("(<.*>)" if is_template or bracket else "")
    pattern += whole_part(f"/{label}" if label else "")
    defined = code.get(re.sub(r"^&|<.*|\w*::", "", function), {})
    text = call.block or defined.get(source.file) or "".join(defined.values()) or function
    return Declared(
        "/".join(filter(None, (stem.removeprefix(_DISABLED), label))),
        source.file,
        source.line(call),
        source.digest(text, *others, function if is_fixture else ""),
        pattern=pattern,
        why_not=f"its name begins with {_DISABLED}" if stem.startswith(_DISABLED) else "",
    )


def by_first_word(sources: Sequence[Source]) -> dict[str, dict[str, str]]:
    """Return a hash of each file that registers benchmarks, by each word that may begin a name."""
    files = defaultdict[str, dict[str, str]](dict)
    for source in sources:
        for call in source.calls(r"BENCHMARK\w*|RegisterBenchmark|Name"):
            for word in re.findall(r"[A-Za-z_]\w*", " ".join(call.arguments)):
                files[word] |= source.fingerprint
    return files
