"""Fingerprints the code that defines compiled benchmarks, to tell when one was edited."""

import re
from collections import defaultdict
from pathlib import Path

from benchfleet.agent.projects.python_source import digest

_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".cu", ".h", ".hh", ".hpp")
_NOT_CODE = re.compile(rb'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/|\s+', re.DOTALL)
_REGISTRATION = re.compile(rb"\b(?:BENCHMARK\w*|RegisterBenchmark|Name)\s*\(([^;{]*)")
_WORD = re.compile(rb"[A-Za-z_]\w*")


def code_digest(text: bytes) -> str:
    """Return a hash of code in a language with C's comments, without those and its layout."""
    return digest(_NOT_CODE.sub(rb"\1", text))  # Strings stay as they are.


def file_fingerprint(tree: Path, file: str) -> dict[str, str]:
    path = (tree / file).resolve()
    inside = path.is_relative_to(tree) and path.is_file()
    return {str(path.relative_to(tree)): code_digest(path.read_bytes())} if inside else {}


class NativeSources:
    def __init__(self, tree: Path) -> None:
        self._by_word: dict[bytes, dict[str, str]] = defaultdict(dict)
        for path in tree.rglob("*"):
            if path.suffix not in _SUFFIXES or not path.is_file():
                continue
            if b"benchmark" in (text := path.read_bytes()):
                code = code_digest(text)
                for word in _WORD.findall(b" ".join(_REGISTRATION.findall(text))):
                    self._by_word[word][str(path.relative_to(tree))] = code

    def fingerprints(self, case: str) -> dict[str, str]:
        """Return a hash of each file that registers the case, without its comments and layout."""
        first_word = _WORD.search(case.encode(errors="replace"))
        return self._by_word.get(first_word[0], {}) if first_word else {}
