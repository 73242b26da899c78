"""Finds a project's benchmarks in Python."""

import posixpath
import re
from typing import Any, NamedTuple

import json5

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.services.starter.files import Files, Keys, folder_of, having, text_of

_PYTEST = (
    r"def test\w*\([^)]*\b(codspeed_)?benchmark\b"
    r"|\bmark\.(codspeed_)?benchmark\b"
)
_IMPORT_MODE = re.compile(r"--(import-mode|asyncio-mode)[=\"', ]+(\w+)")
_PYTEST_SETTINGS = ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini")
_FROM_CONDA = {"pytables": "tables", "matplotlib-base": "matplotlib", "pytorch": "torch"}
_NOT_FROM_PYPI = ("python", "pip", "compilers", "asv")
_TOO_OLD = r"(2\.\d|3\.[0-8])(\.\d+)?"  # Pythons on which no benchmark can run.


class Found(NamedTuple):
    keys: Keys
    sources: list[str]  # The files that define its benchmarks.
    requirements: tuple[str, ...] = ()


def suites(files: Files) -> list[Found]:
    return [*_functions(files), *_pytest(files), *_asv(files)]


def _functions(files: Files) -> list[Found]:
    found = having(files, r"bench_.*\.py", r"^(async )?def bench_\w+\((\)|(?s:.*)\.params\b)")
    return (
        [Found({"name": "python", "kind": "python", "path": folder_of(*found)}, found)]
        if found
        else []
    )


def _pytest(files: Files) -> list[Found]:
    if not (found := having(files, r"(test_.*|.*_test|bench.*)\.py", _PYTEST)):
        return []
    path = found[0] if len(found) == 1 else folder_of(*found)
    settings = "".join(text_of(files[name]) for name in _PYTEST_SETTINGS if name in files)
    # The project's other addopts, such as coverage and workers, would disturb the timing.
    args = sorted({f"--{option}={value}" for option, value in _IMPORT_MODE.findall(settings)})
    keys = {"name": "pytest", "kind": "pytest", "path": path, "args": args}
    around = (
        name
        for name in having(files, r"conftest\.py", "")
        if f"/{path}/".startswith(f"/{name[:-11]}")
    )
    return [Found(keys, [*found, *around], ("pytest",))]


def _asv(files: Files) -> list[Found]:
    if not (named := having(files, r"asv\.conf\.jsonc?", "")):
        return []
    try:
        settings = dict(json5.loads(text_of(files[named[0]])))
    except (ValueError, TypeError) as error:
        raise BadInput(f"cannot read {named[0]}: {error}") from None
    home = folder_of(named[0])
    path = posixpath.normpath(posixpath.join(home, settings.get("benchmark_dir") or "benchmarks"))
    sources = [name for name in files if name.startswith(f"{path}/") and name.endswith(".py")]
    matrix = dict(settings.get("matrix") or {})
    variables = {**(matrix.pop("env", None) or {}), **(matrix.pop("env_nobuild", None) or {})}
    env, versions = _first_values(variables), _first_values(matrix.pop("req", None) or matrix)
    pythons = [str(python) for python in settings.get("pythons") or []]
    if pythons and all(re.fullmatch(_TOO_OLD, python) for python in pythons):
        versions = dict.fromkeys(versions, "")  # Releases of that age do not install on ours.
    if (conda := posixpath.normpath(f"{home}/{settings.get('conda_environment_file')}")) in files:
        code = "".join(text_of(files[name]) for name in sources)
        listed = re.findall(r"^\s*- +([\w-]+)", text_of(files[conda]), re.MULTILINE)
        versions |= {
            name: "" for name in listed if re.search(rf"(?<![a-z]){name}\b", code, re.IGNORECASE)
        }
    needed = [_requirement(name, version) for name, version in versions.items()]
    if inner := posixpath.normpath(settings.get("repo_subdir") or ".").strip("./"):
        needed.insert(0, f"./{inner}")
    elif re.match(r"\w+://|git@", str(settings.get("repo"))) and "project" in settings:
        only_benchmarks = not having(
            files, r"pyproject\.toml|setup\.py", r"^\[(project|build-system)\]|setup\("
        )
        needed += [str(settings["project"])] if only_benchmarks else []
    keys = {"name": "asv", "kind": "asv", "path": path, "env": env}
    return [Found(keys, sources, tuple(filter(None, needed)))]


def _first_values(matrix: dict[str, Any]) -> dict[str, str]:
    """Return the first value of each entry. An empty list means any; null means none."""
    first: dict[str, str] = {}
    for name, values in matrix.items():
        for value in (values or [""]) if isinstance(values, list) else [values]:
            if value is not None:
                first.setdefault(name, str(value))
    return first


def _requirement(name: str, version: str) -> str | None:
    name = name.removeprefix("pip+").rpartition("::")[2]
    if name.lower() in _NOT_FROM_PYPI:
        return None
    pinned = (
        f"=={version.removesuffix('.*')}.*"
        if re.fullmatch(r"\d+(\.\d+)?(\.\*)?", version)
        else f"=={version}"
    )
    return _FROM_CONDA.get(name, name) + (pinned if version[:1].isdigit() else version)
