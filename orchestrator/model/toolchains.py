"""Tells toolchains apart by the facts of an environment."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

_FORMER_NAMES = {"java": "jdk"}  # As version 0.2.0 stored them.
# The first pattern that fits a fact names its kind.
_COMPILERS = {
    "intel": r"intel|\bic(x|px|c|pc)\b",
    "nvidia": r"nvc|nvidia",
    "clang": r"clang|llvm",
    "msvc": r"microsoft|msvc",
    "gcc": r"gcc|gnu|g\+\+|^\S*(cc|c\+\+)\S* \(",
}
_JVMS = {"graalvm": r"graal", "openj9": r"j9", "zing": r"zing", "hotspot": ""}
_RUST_CHANNELS = {"nightly": r"nightly", "beta": r"beta", "stable": ""}
_PYTHON_BUILDS = {
    "free-threaded": ("t", r"free.?thread|\dd?td?\b"),
    "debug": ("d", r"debug|\dt?dt?\b"),
}


class Facet(NamedTuple):
    """One way in which the toolchains of two results can differ."""

    fact: str
    label: Callable[[str], str]  # Of the fact's text. It is empty if that does not tell.
    is_release: bool  # One label usually replaces another, as gcc 13 does gcc 12.


Labels = Mapping[Facet, str]


def _kind(kinds: Mapping[str, str], text: str) -> str:
    fitting = (kind for kind, pattern in kinds.items() if re.search(pattern, text, re.IGNORECASE))
    return next(fitting, _first_word(text))


def _first_word(text: str) -> str:
    return word[0].lower() if (word := re.match(r"[A-Za-z]+", text)) else ""


def _release(parts: int, text: str) -> str:
    """Return the first parts of the version in a text. A packager's, in brackets, is passed by."""
    plain = re.sub(r"\([^)]*\)", "", text)
    version = re.search(r"\d+(\.\d+)+", plain) or re.search(r"\d+", plain)
    return ".".join(version[0].split(".")[:parts]) if version else ""


def _jdk_release(text: str) -> str:
    return _release(1, text.removeprefix("1."))  # Java 8 calls itself 1.8.


def _python_builds(text: str) -> list[str]:
    return [build for build, (_, pattern) in _PYTHON_BUILDS.items() if re.search(pattern, text)]


def _python_kind(text: str) -> str:
    return "-".join(filter(None, [_first_word(text), *_python_builds(text)])) or "cpython"


def _python_release(text: str) -> str:
    """Return a label such as "3.12", "3.13t" or "pypy3.10"."""
    letters = (_PYTHON_BUILDS[build][0] for build in _python_builds(text))
    return _first_word(text) + _release(2, text) + "".join(letters)


def _kind_and_release(
    fact: str, kind: Callable[[str], str], release: Callable[[str], str]
) -> list[Facet]:
    return [Facet(fact, kind, is_release=False), Facet(fact, release, is_release=True)]


# A series is parted by the first of these in which its results differ side by side. Releases that
# differ only in a patch have one label, since the machines of a pool get those on different days.
FACETS = [
    *_kind_and_release("python", _python_kind, _python_release),
    *_kind_and_release("jdk", partial(_kind, _JVMS), _jdk_release),
    *_kind_and_release("rustc", partial(_kind, _RUST_CHANNELS), partial(_release, 2)),
    Facet("go", partial(_release, 2), is_release=True),
    *_kind_and_release("cc", partial(_kind, _COMPILERS), partial(_release, 1)),
    *_kind_and_release("c++", partial(_kind, _COMPILERS), partial(_release, 1)),
    *_kind_and_release("compiler", partial(_kind, _COMPILERS), partial(_release, 1)),
    *_kind_and_release("os", _first_word, partial(_release, 1)),
    Facet("valgrind", str, is_release=True),  # The widest vectors that it shows to a program.
    Facet("program", str, is_release=True),
    Facet("cpu", str, is_release=True),  # Of asv's machines, which are known by name alone.
]
_FACTS = {facet.fact for facet in FACETS}


def is_toolchain(fact: str) -> bool:
    return _FORMER_NAMES.get(fact, fact) in _FACTS


def toolchain_of(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the facts of an environment by which its results may get a series of their own."""
    if "kernels" in environment:  # A built-in case's name is fixed, and LLVM compiles its code.
        return {}
    facts = {_FORMER_NAMES.get(name, name): text for name, text in environment.items()}
    return {name: text for name, text in facts.items() if name in _FACTS}


def labels_of(environment: Mapping[str, str]) -> Labels:
    facts = toolchain_of(environment)
    labels = {facet: facet.label(facts[facet.fact]) for facet in FACETS if facet.fact in facts}
    return {facet: label for facet, label in labels.items() if label}


def split_name(name: str) -> tuple[str, list[tuple[str, str]]]:
    """Return a case's name without endings such as `/cc=clang`, and each one's fact and label."""
    endings = list[tuple[str, str]]()
    while True:
        stem, _, ending = name.rpartition("/")
        fact, _, label = ending.partition("=")
        if not (stem and label and fact in _FACTS):
            return name, endings
        name, endings = stem, [(fact, label), *endings]


def mismatch(endings: Collection[tuple[str, str]], environment: Mapping[str, str]) -> str | None:
    """Return in words how an environment's toolchain differs from the endings of a split name."""
    labels = labels_of(environment)
    for fact, label in endings:
        if not any(facet.fact == fact and labels[facet] == label for facet in labels):
            found = toolchain_of(environment).get(fact, "not known")
            return f"that history is of {fact}={label}, and {fact} is {found} there"
    return None


def differing(toolchains: Collection[Labels]) -> list[Facet]:
    """Return the facets in which toolchains are known to differ."""
    seen = {facet: {labels[facet] for labels in toolchains if facet in labels} for facet in FACETS}
    return [facet for facet in FACETS if len(seen[facet]) > 1]
