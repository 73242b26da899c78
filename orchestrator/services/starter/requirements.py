"""Works out what a Python project's benchmarks need installed."""

import re
import sys
import tomllib
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.services.starter.files import Files, text_of
from benchfleet.orchestrator.services.starter.python import Found

_FOR_BENCHMARKS, _FOR_TESTS = r"codspeed|bench(marks?|marking)?|perf", r"test(s|ing)?"
_NEEDS_BUILDING = re.compile(
    r"install_requires|Extension|ext.modules|cython|maturin|scikit.build|meson|\bscm\b|_scm|vcs"
    r"|backend-path|^dependencies\s*=\s*\[\s*[^]\s]|^dynamic\b|poetry\.dependencies",
    re.IGNORECASE | re.MULTILINE,
)
_IMPORT = re.compile(r"^(?:from(?= +\w)|import) +([\w.]+(?: *, *[\w.]+)*)", re.MULTILINE)
_PLUGINS = ("pytest_codspeed", "pytest_benchmark", "pytest_asyncio")


def install(files: Files, suites: Sequence[Found]) -> list[str]:
    """Return the lines of `install`; none if the node's own Python will do."""
    texts = (
        text_of(files[name])
        for name in ("pyproject.toml", "setup.py", "setup.cfg")
        if name in files
    )
    declared, table = "\n".join(texts), _pyproject(files)
    is_package = "setup.py" in files or bool({"project", "build-system"} & table.keys())
    code = "\n".join(text_of(files[name]) for suite in suites for name in suite.sources)
    local_modules = {
        part.removesuffix(".py") for name in files for part in PurePosixPath(name).parts
    }
    names = ",".join(_IMPORT.findall(code)).split(",")
    imported = {name.strip().partition(".")[0] for name in names} - {"", "pytest", "asv_runner"}
    imported -= local_modules | sys.stdlib_module_names
    by_pytest = any(suite.keys["kind"] == "pytest" for suite in suites)
    sets = _optional_sets(files, table)
    for_tests = (_named(sets, _FOR_TESTS) or _named(sets, "dev")) if by_pytest else []
    chosen = _named(sets, _FOR_BENCHMARKS) or for_tests
    needed = [line for suite in suites for line in suite.requirements]
    certain = str([*needed, *table.get("project", {}).get("dependencies", ())])
    for module in sorted(imported - {*_PLUGINS}):  # Of the sets that have it, take the smallest.
        with_it = [line for line, (_, text) in sets.items() if _requires(text, module)]
        if with_it and not ({*with_it} & {*chosen} or _requires(certain, module)):
            chosen.append(min(with_it, key=lambda line: len(sets[line][1])))
    needed += [plugin.replace("_", "-") for plugin in _PLUGINS if plugin in imported]
    if not (chosen or {*needed} - {"pytest"} or (is_package and _NEEDS_BUILDING.search(declared))):
        return []
    extras = ",".join(line[1:-1] for line in chosen if line.startswith("["))
    project = [f".[{extras}]" if extras else "."] if is_package else []
    return list(dict.fromkeys([*project, *(line for line in chosen if line[0] != "["), *needed]))


def _pyproject(files: Files) -> dict[str, Any]:
    try:
        return tomllib.loads(text_of(files["pyproject.toml"])) if "pyproject.toml" in files else {}
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"cannot read pyproject.toml: {error}") from None


def _optional_sets(files: Files, table: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """Return the name and text of each extra, group and requirements file, by its line."""
    extras = table.get("project", {}).get("optional-dependencies", {})
    sets = {
        f"--group {name}": (name, str(members))
        for name, members in table.get("dependency-groups", {}).items()
    }
    sets |= {f"[{name}]": (name, str(members)) for name, members in extras.items()}
    for file in sorted(files):
        if (
            re.fullmatch(r"([\w.-]+/)?[\w.-]*\.txt", file)
            and "requirements" in file
            and not file.startswith("doc")
        ):
            name = re.sub(r"[-_/]?requirements[-_/]?|\.txt$", "", file)
            sets[f"-r {file}"] = name, re.sub(r"#.*", "", text_of(files[file]))
    return sets


def _named(sets: dict[str, tuple[str, str]], names: str) -> list[str]:
    return [line for line, (name, _) in sets.items() if re.fullmatch(names, name)][:1]


def _requires(text: str, module: str) -> bool:
    name = module.replace("_", "[-_]")
    return bool(
        re.search(rf"(^|')(py|python-)?{name}(?![\w-])", text, re.IGNORECASE | re.MULTILINE)
    )
