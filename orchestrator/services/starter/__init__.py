"""A first benchfleet.toml, fitted to what a repository holds."""

import json

from benchfleet.orchestrator.model.options import BUILT_IN, USUAL_MAIN_BRANCHES
from benchfleet.orchestrator.services.sources.git import Repository
from benchfleet.orchestrator.services.starter import native, python, requirements
from benchfleet.orchestrator.services.starter.files import Files, Keys, having

_LAYOUT = "# Without these flags, an unrelated edit can move code and change a case's time by 10%."
_INSTALL = "# Each revision gets its own environment, with these lines as its requirements file."
_PYTHON_HINT = """\
# No benchmarks were found. In benchmarks/bench_*.py, write functions like this one:
#     def bench_sort():
#         data = list(range(1000, 0, -1))  # Set-up, which is not timed.
#         return lambda: sorted(data)
# Or use another kind: asv, pytest, google-benchmark, catch2, criterion, go, command or report."""
_PYTHON_EXAMPLE = _PYTHON_HINT, {"name": "python", "kind": "python", "path": "benchmarks"}
_NATIVE_EXAMPLE = (
    '# No benchmarks were found. Name your Google Benchmark programs, or use kind = "command".',
    {"name": "native", "kind": "google-benchmark", "command": "build/**/*bench*"},
)


def starter(repository: Repository) -> tuple[str, list[str]]:
    """Return the file's text, and the kinds of suite that were found."""
    files = {name: path for name, path in repository.working_files().items() if path.is_file()}
    in_python = python.suites(files)
    suites = [*(found.keys for found in in_python), *native.suites(files)]
    name = repository.root.name[:100] or "project"
    branch = next(filter(repository.find, USUAL_MAIN_BRANCHES), repository.branch())
    top = {"project": f"{name}-project" if name == BUILT_IN else name, "branch": branch or "main"}
    in_cpp = ("CMakeLists.txt" in files or "meson.build" in files) and "setup.py" not in files
    hint, example = _NATIVE_EXAMPLE if in_cpp else _PYTHON_EXAMPLE
    kinds = {suite["kind"] for suite in suites or [example]}
    lines = [*_assignments(top), *_building(files, kinds, in_python)]
    for suite in suites or [example]:
        lines += ["", *([] if suites else [hint]), "[[suite]]", *_assignments(suite)]
    lines += ["", "[gate]", 'threshold = "2%"']
    return "\n".join(lines) + "\n", [suite["kind"] for suite in suites]


def _building(files: Files, kinds: set[str], in_python: list[python.Found]) -> list[str]:
    install = requirements.install(files, in_python) if kinds & {"python", "pytest", "asv"} else []
    steps = native.build(files) if kinds & {"google-benchmark", "catch2"} else []
    lines = [_INSTALL, *_assignments({"install": install})] if install else []
    lines += _assignments({"build": " && ".join(steps)})
    has_project = any(line.startswith(".") for line in install)
    env = {"PYTHONPATH": "src:."} if install and not has_project else {}
    if steps or (has_project and having(files, r".*\.(c|cc|cpp|pyx)", "")):
        # With CFLAGS set, setuptools no longer passes Python's own -DNDEBUG.
        flags = native.C_FLAGS + (" -DNDEBUG" if has_project else "")
        lines, env = [*lines, _LAYOUT], env | {"CFLAGS": flags, "CXXFLAGS": flags}
    return [*lines, *_assignments({"env": env})]


def _assignments(keys: Keys) -> list[str]:
    return [f"{key} = {_toml(value)}" for key, value in keys.items() if value]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(own)}" for key, own in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
