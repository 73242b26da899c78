"""Finding and reading a project's benchfleet.toml."""

from collections.abc import Sequence
from pathlib import Path

from benchfleet.agent.errors import BadInput
from benchfleet.agent.projects import config
from benchfleet.agent.projects.config import FILE
from benchfleet.kernels import catalog
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.model.options import BUILT_IN


def find_config(folder: Path) -> Path | None:
    """Return the benchfleet.toml in a folder, or above it within its repository."""
    for place in (folder, *folder.parents):
        if (place / FILE).is_file():
            return place / FILE
        if (place / ".git").exists():
            break
    return None


def read_config(path: Path, where: str = FILE) -> str:
    try:
        with path.open("rb") as file:
            text = config.decode(file.read(config.MAX_BYTES + 1), where)
    except OSError as error:
        raise BadInput(f"cannot read {where}: {error.strerror}") from None
    return checked_config(text, where)


def checked_config(text: str, where: str) -> str:
    found = config.parse(text, where)
    selectors = [(f'build."{on}"', on) for on in found.build]
    selectors += [(f"suite[{number}].on", suite.on) for number, suite in enumerate(found.suite, 1)]
    for number, variant in enumerate(found.variant, 1):
        selectors += [(f'variant[{number}].build."{on}"', on) for on in variant.build]
    selectors += [("gate.on", on) for on in found.gate.on]
    for key, on in selectors:
        try:
            selector.parse(on)
        except BadInput as error:
            raise BadInput(f"{where}: {key}: {error}") from None
    return text


def means_project(folder: Path, patterns: Sequence[str]) -> bool:
    """Return whether `run` and `cases` there mean a project's suites, not the built-in ones."""
    if not (path := find_config(folder)):
        return False
    found = config.parse(read_config(path))
    built_in = catalog.SUITES.keys() - {suite.name for suite in found.suite}
    if patterns and all(pattern.partition("/")[0] in built_in for pattern in patterns):
        return False
    return found.project != BUILT_IN
