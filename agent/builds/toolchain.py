"""The compilers and interpreters that a revision is built and run with."""

import json
import os
import re
import shlex
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from benchfleet.agent.builds.tree import PRODUCTS, Tree
from benchfleet.agent.projects.config import (
    AnySuite,
    CommandSuite,
    CriterionSuite,
    GoSuite,
    InterpretedSuite,
    ReportSuite,
)

# Each compiler's variable in the environment, and in CMake.
_COMPILERS = {"cc": ("CC", "CMAKE_C_COMPILER"), "c++": ("CXX", "CMAKE_CXX_COMPILER")}
_MARK = re.compile(r"GCC: |.*clang version |Intel")  # How a compiler signs an ELF file.
_MOST_FILES = 200  # That are searched for such marks.
_PRINT_PYTHON_VERSION = (  # Such as "3.12.4", "3.13.1 free-threading" or "pypy 3.10.14".
    "import sys; flags = getattr(sys, 'abiflags', '');"
    "print(sys.implementation.name.replace('cpython', ''), sys.version.split()[0],"
    " *(word for flag, word in (('t', 'free-threading'), ('d', 'debug')) if flag in flags))"
)
_PYTHON = re.compile(r"(python|pypy)[\d.]*[td]*")


def tool_versions(tree: Tree) -> dict[str, str]:
    """Return the build's compilers, and each suite's tools as SUITE/TOOL. See `facts_of`."""
    found = _build_tools(tree) if tree.recipe.build or tree.recipe.install else {}
    for suite in tree.recipe.suites:
        found |= {f"{suite.name}/{tool}": text for tool, text in _suite_tools(tree, suite).items()}
    return found


def facts_of(suite: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the part of a round's environment that is about all suites, or about this one."""
    shared = {name: text for name, text in environment.items() if "/" not in name}
    prefix = f"{suite}/"
    return shared | {
        name.removeprefix(prefix): text
        for name, text in environment.items()
        if name.startswith(prefix)
    }


def _suite_tools(tree: Tree, suite: AnySuite) -> dict[str, str]:
    """Return the tools that a suite's kind runs, or that its commands name."""
    variables, folder, programs = _variables(tree, suite.env), tree.folder, list[str]()
    if tree.node.target and not isinstance(suite, CriterionSuite | GoSuite):
        return {}  # This host's tools do not run there.
    if isinstance(suite, InterpretedSuite):
        named = {"python": [suite.python or tree.python, "-ISc", _PRINT_PYTHON_VERSION]}
        return _versions(named, variables, folder)
    if isinstance(suite, CriterionSuite | GoSuite):  # Its folder may have a toolchain of its own.
        folder, programs = folder / suite.path, ["go" if isinstance(suite, GoSuite) else "cargo"]
    elif isinstance(suite, CommandSuite | ReportSuite):
        texts = [suite.command or "", *getattr(suite, "commands", {}).values()]
        programs = re.findall(r"[^\s;&|()'\"]+", " ".join(texts))
    commands = dict(filter(None, (_tool_behind(word, variables) for word in reversed(programs))))
    return _versions(commands, variables, folder)


def _tool_behind(program: str, variables: Mapping[str, str]) -> tuple[str, list[str]] | None:
    """Return the tool that a program stands for, and the command that prints its version."""
    program = re.sub(r"\$\{?(\w+)\}?", lambda name: variables.get(name[1], ""), program)
    name = Path(program).name
    if _PYTHON.fullmatch(name):
        return "python", [program, "-ISc", _PRINT_PYTHON_VERSION]
    if name == "java":
        return "jdk", [program, "-version"]
    if name in ("mvn", "mvnw", "gradle", "gradlew", "sbt"):
        home = variables.get("JAVA_HOME")
        return "jdk", [f"{home}/bin/java" if home else "java", "-version"]
    if program == "cargo":
        return "rustc", [variables.get("RUSTC", "rustc"), "--version"]
    return ("go", [program, "version"]) if name == "go" else None


def _build_tools(tree: Tree) -> dict[str, str]:
    """Return the compilers of a build. They are looked for once, and kept with it."""
    record = tree.scratch / "compilers.json"
    if record.exists():
        return dict(json.loads(record.read_text()))
    variables, files = _variables(tree, {}), list(_built_files(tree))
    named = {
        tool: command
        for tool, names in _COMPILERS.items()
        if (command := _named_compiler(*names, tree.recipe.build or "", files, variables))
    }
    commands = {tool: [*named.get(tool, [tool]), "--version"] for tool in _COMPILERS}
    commands["rustc"] = [variables.get("RUSTC", "rustc"), "--version"]
    found = _versions(commands, variables, tree.folder)
    if mark := _compiler_of(files):
        # A makefile may choose a compiler by itself. Any program may hold some code of GCC's.
        is_gcc, version = mark.startswith("GCC"), re.findall(r"\d+(?:\.\d+)+", mark)[-1:]
        is_known = any(number in found.get(tool, "") for tool in _COMPILERS for number in version)
        if not (is_known or (is_gcc and named)):
            found |= dict.fromkeys(_COMPILERS, mark)
    with suppress(OSError):  # A build that failed early has no folder.
        record.write_text(json.dumps(found))
    return found


def _named_compiler(
    variable: str, in_cmake: str, build: str, files: Sequence[Path], variables: Mapping[str, str]
) -> list[str]:
    """Return the compiler that CMake chose, or else the build's command or the environment did."""
    for cache in (file for file in files if file.name == "CMakeCache.txt"):
        text = cache.read_text(errors="replace")
        if chosen := re.search(rf"^{in_cmake}:\w+=(.+)", text, re.MULTILINE):
            return [chosen[1]]
    assigned = rf"""(?:(?<!\w){variable}|-D *{in_cmake})=("[^"$]+"|'[^']+'|[^\s;&$"']+)"""
    texts = [text.strip("\"'") for text in re.findall(assigned, build)]
    with suppress(ValueError):
        return shlex.split(texts[-1] if texts else variables.get(variable, ""))
    return []


def _built_files(tree: Tree) -> Iterator[Path]:
    """Yield the files that the build made, without the packages that it installed."""
    try:
        sources = set(tree.snapshot_files())
    except OSError:
        return
    for folder, folders, names in os.walk(tree.folder):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        wanted = (name for name in folders if name not in (PRODUCTS, "node_modules", ".git"))
        folders[:] = [] if is_environment else sorted(wanted)
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if str(path.relative_to(tree.folder)) not in sources)


def _compiler_of(files: Sequence[Path]) -> str | None:
    """Return the compiler that signed most object files; or, without those, most programs."""
    objects = [file for file in files if file.suffix == ".o"]
    programs = [file for file in files if file.suffix == ".so" or os.access(file, os.X_OK)]
    marks = Counter(filter(None, map(_mark_of, (objects or programs)[:_MOST_FILES])))
    return marks.most_common(1)[0][0] if marks else None


def _mark_of(file: Path) -> str | None:
    """Return the compiler in a file's .comment section. GCC's start-up code is in every program."""
    if not file.is_file():
        return None
    with suppress(OSError, ELFError), file.open("rb") as stream:
        section = ELFFile(stream).get_section_by_name(".comment")
        texts = section.data().decode(errors="replace").split("\0") if section else []
        marks = [text for text in reversed(texts) if _MARK.match(text)]
        return min(marks, key=lambda mark: mark.startswith("GCC"), default=None)
    return None


def _variables(tree: Tree, more: Mapping[str, str]) -> dict[str, str]:
    return tree.environment({**more, "RUSTUP_AUTO_INSTALL": "0"})


def _versions(
    commands: Mapping[str, Sequence[str]], variables: Mapping[str, str], folder: Path
) -> dict[str, str]:
    """Return what each command says of its tool, if that is there."""
    found = {}
    for tool, command in commands.items():
        with suppress(OSError, subprocess.SubprocessError, IndexError):
            done = subprocess.run(
                command,
                env=variables,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=30,
                check=True,
            )
            found[tool] = (
                _jdk(done.stderr) if tool == "jdk" else done.stdout.strip().splitlines()[0]
            )
    return found


def _jdk(printed: str) -> str:
    """Return a version such as "21.0.2 (OpenJDK 64-Bit Server VM)", from `java -version`."""
    version = re.findall(r'version "([^"]+)"', printed)[0]
    machines = re.findall(r"^(.* VM\b[^(\n]*)", printed, re.MULTILINE)
    return f"{version} ({machines[0].strip()})" if machines else version
