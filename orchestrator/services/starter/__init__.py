"""A first benchfleet.toml, fitted to what a repository holds."""

import json

from benchfleet.orchestrator.model.options import BUILT_IN, USUAL_MAIN_BRANCHES
from benchfleet.orchestrator.services.sources.git import Repository
from benchfleet.orchestrator.services.sources.working_tree import WorkingTree
from benchfleet.orchestrator.services.starter import examples, native, python, requirements
from benchfleet.orchestrator.services.starter.files import Files, Keys, having

_LAYOUT = "# Without these flags, an unrelated edit can move code and change a case's time by 10%."
_INSTALL = "# Each revision gets its own environment, with these lines as its requirements file."
_SOURCES = r".*\.(c|cc|cpp|cxx|h|hh|hpp|inc|rs|go|pyx)"
_DISPATCH = (
    r"__builtin_cpu_supports|\btarget_clones\b|<cpuid\.h>|\b_*(get_)?cpuid(ex|_count)?\s*\("
    r'|"cpuid\b|getauxval\s*\(\s*AT_HWCAP|HWY_DYNAMIC_DISPATCH|cpuinfo_has_|xsimd::dispatch'
    r"|is_\w+_feature_detected!|cpufeatures::|\bmultiversion\b|\bcpu\.(X86|ARM64)\.Has|/cpuid\b"
)


def starter(repository: Repository) -> tuple[str, list[str]]:
    """Return the file's text, and the kinds of suite that were found."""
    files = {
        name: path for name, path in WorkingTree.read(repository).files.items() if path.is_file()
    }
    in_python = python.suites(files)
    suites = [*(found.keys for found in in_python), *native.suites(files)]
    name = repository.root.name[:100] or "project"
    branch = next(filter(repository.find, USUAL_MAIN_BRANCHES), repository.branch())
    top = {"project": f"{name}-project" if name == BUILT_IN else name, "branch": branch or "main"}
    hint, example = ("", {}) if suites else examples.first_suite(files)
    kinds = {suite["kind"] for suite in suites or [example]}
    lines = [*_assignments(top), *_building(files, kinds, in_python)]
    for suite in _named_apart(suites or [example]):
        lines += ["", *hint.splitlines(), "[[suite]]", *_assignments(suite)]
    lines += ["", "[gate]", 'threshold = "2%"']
    if dispatching := having(files, _SOURCES, _DISPATCH):
        lines += [
            f'isa = "all"  # {dispatching[0]!a} chooses its code by the CPU: gate every path.'
        ]
    lines += ['# budget = "5m"  # Measure for this long. Default: six pairs a case, and 10m more.']
    return "\n".join(lines) + "\n", [suite["kind"] for suite in suites]


def _named_apart(suites: list[Keys]) -> list[Keys]:
    """Add its kind to the name of each suite that shares it with another."""
    names = [suite["name"] for suite in suites]
    return [
        suite | {"name": f"{name}-{suite['kind']}"} if names.count(name) > 1 else suite
        for suite, name in zip(suites, names, strict=True)
    ]


def _building(files: Files, kinds: set[str], in_python: list[python.Found]) -> list[str]:
    install = requirements.install(files, in_python) if kinds & {"python", "pytest", "asv"} else []
    steps = native.build(files) if kinds & {"google-benchmark", "catch2", "command"} else []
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
        return "{ " + ", ".join(f"{key} = {_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
