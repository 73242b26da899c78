"""Finds the functions that differ between two built revisions: in source, and in machine code."""

import ast
import re
import subprocess
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.profilers import machine_code, symbols
from benchfleet.agent.projects import binaries
from benchfleet.agent.projects.definitions import BRACED, definitions
from benchfleet.agent.projects.native_source import code_digest

COMPILED_FROM = (*BRACED, ".s", ".S", ".inc", ".inl", ".ipp", ".pyx")

_SYMBOL = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) [tTW] (.*)$", re.MULTILINE)
_TESTS = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|conftest|setup)\.py$")
_MOST_DECODED = 100_000  # Bytes of functions that kept their size. Most have only moved.
_SECONDS = 60


class PythonFunction(NamedTuple):
    file: str
    line: int  # Its first, with any decorator.
    name: str


class MachineFunction(NamedTuple):
    name: str
    binary: Path
    offset: int  # In that file.


def has_edits(base: Tree, head: Tree) -> bool:
    return bool(in_python(base, head) or binaries.edited_sources(base, head, COMPILED_FROM))


def in_python(base: Tree, head: Tree) -> list[PythonFunction]:
    """Return head's new and edited functions, apart from tests."""
    found: list[PythonFunction] = []
    for file, old, new in _edited_files(base, head, (".py",)):
        with suppress(SyntaxError, ValueError, RecursionError):
            known = {code for _, code in _python_functions(file, old)}
            edited = (
                function for function, code in _python_functions(file, new) if code not in known
            )
            found += [] if _TESTS.search(file) else edited
    return found


def _python_functions(file: str, text: str) -> Iterator[tuple[PythonFunction, str]]:
    """Yield each function with its code, without comments and docstrings."""
    names = {definition.first: definition.name for definition in definitions(file, text)}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = min(part.lineno for part in (node, *node.decorator_list))
            body = node.body[1:] if ast.get_docstring(node) is not None else node.body
            code = [ast.dump(part) for part in (node.args, *node.decorator_list, *body)]
            yield PythonFunction(file, first, names[first]), repr((names[first], code))


def in_compiled_sources(base: Tree, head: Tree) -> dict[str, str]:
    """Return the text of head's new and edited functions, by the last part of each name."""
    found = defaultdict[str, str](str)
    for file, old, new in _edited_files(base, head, BRACED):
        known = set(_bodies(file, old))
        for name, body in _bodies(file, new):
            is_same = (name, body) in known or any(
                code_digest(file, body) == code_digest(file, other)
                for other_name, other in known
                if other_name == name
            )
            found |= {} if is_same else {name: found[name] + body}
    return dict(found)


def _bodies(file: str, text: str) -> Iterator[tuple[str, str]]:
    lines = text.split("\n")
    for name, first, last in definitions(file, text):
        yield name, "\n".join(lines[first - 1 : last])


def _edited_files(
    base: Tree, head: Tree, suffixes: tuple[str, ...]
) -> Iterator[tuple[str, str, str]]:
    def text(tree: Tree, file: str) -> str:
        path = tree.folder / file
        return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""

    for file in (name for name in head.snapshot_files() if name.endswith(suffixes)):
        if (old := text(base, file)) != (new := text(head, file)):
            yield file, old, new


def in_machine_code(base: Tree, head: Tree, edited: Collection[str]) -> list[MachineFunction]:
    """Return the functions of head's programs and libraries whose instructions have changed."""
    built = [
        list(filter(binaries.is_elf, {*binaries.executables(tree), *binaries.libraries(tree)}))
        for tree in (base, head)
    ]
    old_files, new_files = binaries.differing([base, head], built)
    on_base = defaultdict(list)
    for function in (function for file in old_files for function in _functions(file)):
        on_base[function.symbol].append(function)
    sizes = {file.stat().st_size for file in new_files}  # Any copy of one may be what is run.
    moved_or_changed = [
        function
        for file in built[1]
        if file.stat().st_size in sizes
        for function in _functions(file)
        if all(function.code != old.code for old in on_base[function.symbol])
    ]
    changed, decoded = [], 0
    for function in moved_or_changed:
        namesakes, name = on_base[function.symbol], _shown_name(function.symbol)
        kept_its_size = any(len(old.code) == len(function.code) for old in namesakes)
        may_have_moved = kept_its_size and last_word(name) not in edited
        decoded += len(function.code) if may_have_moved else 0
        if may_have_moved and decoded > _MOST_DECODED:
            continue
        if _shape(function) not in map(_shape, namesakes):
            changed.append(MachineFunction(name, function.binary, function.offset))
    return changed


def last_word(name: str) -> str:
    """Return a function's own name, as its source has it."""
    return "".join(re.findall(r"\w+", symbols.plain_name(name))[-1:])


def _shown_name(symbol: str) -> str:
    """Keep a template's arguments, since they may be all that tells two code paths apart."""
    return symbols.without_suffix(symbol) if "<" in symbol else symbols.plain_name(symbol)


class _Function(NamedTuple):
    symbol: str
    binary: Path
    offset: int
    code: bytes
    is_x86: bool
    fixed: range


def _functions(binary: Path) -> Iterator[_Function]:
    """Yield a file's functions, without the rarely run parts that a compiler splits off."""
    with binary.open("rb") as stream:
        elf = ELFFile(stream)
        segments = [segment.header for segment in elf.iter_segments("PT_LOAD")]
        is_x86, fixed = elf["e_machine"] == "EM_X86_64", machine_code.fixed_addresses(elf)
    content = binary.read_bytes()
    for address, size, symbol in _symbols(binary):
        for segment in segments:
            is_within = 0 <= (place := address - segment.p_vaddr) < segment.p_filesz
            if is_within and segment.p_flags & 1 and ".cold" not in symbol:
                offset = segment.p_offset + place
                yield _Function(
                    symbol, binary, offset, content[offset : offset + size], is_x86, fixed
                )


def _symbols(binary: Path) -> Sequence[tuple[int, int, str]]:
    """Return each function's address, size and name. pyelftools would take a second for that."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["nm", "--defined-only", "--print-size", "--demangle", str(binary)]
        text = subprocess.run(command, capture_output=True, timeout=_SECONDS).stdout
        found = _SYMBOL.findall(text.decode(errors="replace"))
        return [(int(address, 16), int(size, 16), name) for address, size, name in found]
    return []


def _shape(function: _Function) -> list[bytes | int]:
    if function.is_x86:
        instructions = machine_code.decode_x86(function.code, 1 << 20, function.fixed)
    else:
        instructions = machine_code.decode_arm(function.code, 1 << 20)
    return [instruction.shape for instruction in instructions]
