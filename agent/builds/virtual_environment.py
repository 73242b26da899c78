"""Gives a revision a Python environment of its own, with uv."""

import csv
import hashlib
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from uv import find_uv_bin

from benchfleet.agent.measure.process import Refused
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects.messages import Step

_DECLARING = ("pyproject.toml", "setup.py", "setup.cfg", "uv.lock", "requirements*.txt")
_THE_PROJECT = re.compile(r"^(-e +)?\./?(\[.*\])?$", re.MULTILINE)


def create(
    node: NodeSettings, lines: Sequence[str], tree: Path, venv: Path, lasting: Path, step: Step
) -> None:
    """Install what the lines of a requirements file name. uv links it from its cache."""
    uv = [find_uv_bin(), "--quiet", f"--cache-dir={Path(node.cache, 'uv')}"]
    uv += ["--no-python-downloads", "--system-certs"]
    step([*uv, "venv", "--no-project", f"--python={node.project_python}", str(venv)])
    (venv.parent / ".gitignore").write_text("*\n")  # Or a version from git would be "dirty".

    def from_cache_if_possible(*arguments: str) -> None:
        command = [*arguments, f"--python={venv}/bin/python"]
        try:
            step(["sh", "-c", '"$@" 2>/dev/null', "sh", *uv, "--offline", *command])
        except Refused:
            step([*uv, *command])

    pins, listed = _pins_file(tree, lines, lasting), venv.parent / "requirements.txt"
    if not pins.exists():
        _seed(pins, tree, uv, step)
    listed.write_text("".join(f"{line}\n" for line in _from_the_root(lines)))
    resolved = listed.with_name("resolved.txt")  # uv prefers the versions that it finds in it.
    resolved.write_text(_versions_in(pins))
    groups = [line.replace(" ", "=", 1) for line in lines if line.startswith("--group")]
    options = ["--no-header", "--no-annotate", "--emit-find-links", f"--output-file={resolved}"]
    from_cache_if_possible("pip", "compile", str(listed), *groups, *options)
    pins.write_text(_versions_in(resolved))
    others, project_lines = _THE_PROJECT.subn("", resolved.read_text())
    listed.write_text(others)
    from_cache_if_possible("pip", "install", "--no-deps", f"--requirement={listed}")
    if project_lines:
        before = set(venv.glob("lib/*/site-packages/*.dist-info"))
        from_cache_if_possible("pip", "install", "--no-deps", "--link-mode=copy", ".")
        for installed in set(venv.glob("lib/*/site-packages/*.dist-info")) - before:
            _move_into_tree(installed, tree)
            step([*uv, "cache", "clean", installed.name.partition("-")[0]])  # It is of no more use.


def _versions_in(file: Path) -> str:
    """Return a file's pinned versions, without the paths and options that may not last."""
    lines = file.read_text().splitlines() if file.exists() else []
    return "".join(f"{line}\n" for line in lines if re.match(r"[\w.-]+==", line))


def _from_the_root(lines: Sequence[str]) -> list[str]:
    """Return the lines for a file that lies elsewhere than the files that they name."""
    named = re.compile(r"(-r|-c|-f|--requirement|--constraint|--find-links)[ =]+(?!/|\w+://)")
    kept = (line for line in lines if not line.startswith("--group"))
    return [named.sub(r"\1 ../", line) if named.match(line) else line for line in kept]


def _pins_file(tree: Path, lines: Sequence[str], lasting: Path) -> Path:
    """Return the file of versions for all revisions that declare the same requirements.

    Without it, a base that was built last week would have older libraries than head.
    """
    files = sorted(file for pattern in _DECLARING for file in tree.glob(pattern))
    declared = [*map(str.encode, lines), *map(Path.read_bytes, filter(Path.is_file, files))]
    return lasting / f"pins-{hashlib.sha256(b''.join(declared)).hexdigest()[:16]}.txt"


def _seed(pins: Path, tree: Path, uv: Sequence[str], step: Step) -> None:
    """Fill a new file with the versions that uv is to prefer: the locked, or the last used."""
    if (tree / "uv.lock").exists():
        with suppress(Refused):
            every = ["--all-extras", "--all-groups", "--no-emit-workspace", "--no-hashes"]
            pins.write_text(step([*uv, "export", "--frozen", *every], read=True))
            return
    if earlier := list(pins.parent.glob("pins-*.txt")):
        shutil.copy(max(earlier, key=lambda file: file.stat().st_mtime), pins)


def _move_into_tree(dist_info: Path, tree: Path) -> None:
    """Put the installed packages, with their compiled parts, in place of their sources.

    Else pytest, which puts the repository's root first on the path, would import them without
    those parts. An editable install is no way out: many back ends make it a slow, debugging build.
    """
    site, folders = dist_info.parent, set()
    with (dist_info / "RECORD").open(newline="") as record:
        tops = {row[0].partition("/")[0] for row in csv.reader(record)}
    if any(top.endswith(".libs") for top in tops):  # Its extensions look for these beside them.
        return
    for top in filter(str.isidentifier, tops - {"__pycache__"}):
        places = (*tree.glob(f"*/{top}/__init__.py"), *tree.glob(f"{top}/__init__.py"))
        sources = [init.parent for init in places if init.relative_to(tree).parts[0] != "build"]
        sources = [folder for folder in sources if not (folder.parent / "__init__.py").exists()]
        if len(sources) == 1:
            shutil.copytree(site / top, sources[0], dirs_exist_ok=True)
            shutil.rmtree(site / top)
            folders.add(sources[0].parent)
    (site / "_the_revision.pth").write_text("".join(f"{folder}\n" for folder in sorted(folders)))
