"""A first benchfleet.toml, fitted to what a repository holds."""

import json
import re
from collections.abc import Mapping
from os.path import commonpath
from pathlib import Path, PurePosixPath

from benchfleet.orchestrator.model.options import BUILT_IN, USUAL_MAIN_BRANCHES
from benchfleet.orchestrator.services.sources.git import Repository

ALIGNED = "-falign-functions=64 -falign-loops=64"

_FLAGS = f"-O2 -g {ALIGNED}"  # -g changes no code, and gives a profile its lines.
_READ_BYTES = 1 << 18  # Of each file: enough to tell what it is.
_LAYOUT = "# Without these flags, an unrelated edit can move code and change a case's time by 10%."
_PYTHON_HINT = """\
# No benchmarks were found. In benchmarks/bench_*.py, write functions like this one:
#     def bench_sort():
#         data = list(range(1000, 0, -1))  # Set-up, which is not timed.
#         return lambda: sorted(data)
# Or use another kind: google-benchmark, pytest, command or report."""
_PYTHON_EXAMPLE = _PYTHON_HINT, {"name": "python", "kind": "python", "path": "benchmarks"}
_NATIVE_EXAMPLE = (
    '# No benchmarks were found. Name your Google Benchmark programs, or use kind = "command".',
    {"name": "native", "kind": "google-benchmark", "command": "build/**/*bench*"},
)

Files = Mapping[str, Path]
Keys = dict[str, str]


def starter(repository: Repository) -> tuple[str, list[str]]:
    """Return the file's text, and the kinds of suite that were found."""
    files = {name: path for name, path in repository.working_files().items() if path.is_file()}
    suites = [*_python(files), *_pytest(files), *_google_benchmark(files), *_criterion(files)]
    name = repository.root.name[:100] or "project"
    branch = next(filter(repository.find, USUAL_MAIN_BRANCHES), repository.branch())
    top = {"project": f"{name}-project" if name == BUILT_IN else name, "branch": branch or "main"}
    lines = _assignments(top)
    native = ("CMakeLists.txt" in files or "meson.build" in files) and "setup.py" not in files
    hint, example = _NATIVE_EXAMPLE if native else _PYTHON_EXAMPLE
    kinds = [suite["kind"] for suite in suites or [example]]
    if build := _build(files, native="google-benchmark" in kinds):
        lines += _assignments({"build": build})
        if "cargo" not in build:
            lines += [_LAYOUT, f'env = {{ CFLAGS = "{_FLAGS}", CXXFLAGS = "{_FLAGS}" }}']
    for suite in suites or [example]:
        lines += ["", *([] if suites else [hint]), "[[suite]]", *_assignments(suite)]
    lines += ["", "[gate]", 'threshold = "2%"']
    return "\n".join(lines) + "\n", [suite["kind"] for suite in suites]


def _assignments(keys: Keys) -> list[str]:
    return [f"{key} = {json.dumps(text, ensure_ascii=False)}" for key, text in keys.items()]


def _text(path: Path) -> str:
    with path.open(errors="replace") as file:
        return file.read(_READ_BYTES)


def _having(files: Files, name: str, content: str) -> list[str]:
    named = (file for file in files if re.fullmatch(name, PurePosixPath(file).name))
    return sorted(file for file in named if re.search(content, _text(files[file]), re.MULTILINE))


def _folder(names: list[str]) -> str:
    return commonpath([PurePosixPath(name).parent for name in names]) or "."


def _python(files: Files) -> list[Keys]:
    found = _having(files, r"bench_.*\.py", r"^def bench_\w+\(\)")
    return [{"name": "python", "kind": "python", "path": _folder(found)}] if found else []


def _pytest(files: Files) -> list[Keys]:
    found = _having(files, r"(test_.*|.*_test|bench.*)\.py", r"def test\w*\([^)]*\bbenchmark\b")
    path = found[0] if len(found) == 1 else found and _folder(found)
    return [{"name": "pytest", "kind": "pytest", "path": path}] if path else []


def _google_benchmark(files: Files) -> list[Keys]:
    sources = _having(files, r".*\.(cc|cpp|cxx)", r"^\s*BENCHMARK(_\w+)?\(|\bbenchmark::State\b")
    sources = [name for name in sources if not re.search(r"third.?party|vendor|extern", name)]
    if not sources:
        return []
    lists = _having(files, r"CMakeLists\.txt", "benchmark")
    cmake = "\n".join(_text(files[name]) for name in lists)
    linked = r"target_link_libraries\s*\(\s*([\w.-]+)\s[^)]*\bbenchmark"
    targets = sorted(set(re.findall(linked, cmake, re.IGNORECASE)))
    programs = targets or [PurePosixPath(name).stem for name in sources]
    folder = "build/**/" if "CMakeLists.txt" in files or "meson.build" in files else "**/"
    if len(programs) > 4:
        programs = ["*bench*"]
    commands = {name if programs[1:] else "native": folder + name for name in programs}
    kind = "google-benchmark"
    return [{"name": name, "kind": kind, "command": text} for name, text in commands.items()]


def _criterion(files: Files) -> list[Keys]:
    if "Cargo.toml" not in files or not _having(files, r"Cargo\.toml", r"\bcriterion\b"):
        return []
    command = "cargo bench --bench '*' -- --noplot --warm-up-time 0.1 --measurement-time 0.3"
    return [{"name": "rust", "kind": "report", "command": f"{command} > {{output}}"}]


def _build(files: Files, *, native: bool) -> str | None:
    steps = []
    if native and "CMakeLists.txt" in files:
        steps.append("cmake -B build -DCMAKE_BUILD_TYPE=Release")
        # Without a number, make starts every compiler at once and can run out of memory.
        steps.append("cmake --build build --parallel 4")
    elif native and "meson.build" in files:
        steps.append("meson setup --buildtype=release build && meson compile -C build")
    elif native and "Makefile" in files:
        steps.append("make")
    if "setup.py" in files and re.search(r"Extension|ext_modules", _text(files["setup.py"])):
        steps.append("$PYTHON setup.py build_ext --inplace")
    if _criterion(files):
        steps.append("cargo bench --no-run")
    return " && ".join(steps) or None
