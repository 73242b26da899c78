"""Decides which of a working tree's untracked files travel in its snapshot."""

import re
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from enum import StrEnum
from pathlib import Path, PurePosixPath

from benchfleet.agent.builds.build_products import is_compiled
from benchfleet.agent.builds.credentials import holds_credential
from benchfleet.agent.folders import cache_folder, data_folder

Files = Mapping[str, Path]


class Reason(StrEnum):
    """Why a file is left out."""

    SECRET = "secrets"
    OURS = "benchfleet's own data"
    PRODUCT = "build products"
    REPOSITORY = "other git repositories"
    UNUSED = "notes and reports that no source names"


_SECRET_FILE = re.compile(
    r"\.env([._-].*|rc)?|.*\.(env|pem|key|p12|pfx|p8|ppk|jks|keystore|kdbx|token|tfvars|tfstate)"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_\w+)?|[._]netrc|\.(npmrc|pypirc|pgpass|htpasswd|git-credentials)"
    r"|\.(\w+_history|s3cfg|boto|my(login)?\.cnf|dev\.vars|vault[_-]pass.*)|cookies\.txt"
    r"|kubeconfig|\.?(.*[._-])?(secrets?|credentials?|passwords?|token|api[_-]?keys?)"
    r"(\.(json|ya?ml|toml|ini|cfg|conf|txt|properties|sh))?",
    re.IGNORECASE,
)
_MARK_OF_A_COPY = re.compile(r"^#|(#|~|\.(bak|backup|old|orig|local))$")
_SECRET_FOLDER = re.compile(r"\.(ssh|aws|gnupg|kube|docker|azure|secrets?|terraform)")
_PRODUCT_FILE = re.compile(
    r"CMakeCache\.txt|cmake_install\.cmake|CTestTestfile\.cmake|compile_commands\.json"
    r"|\.ninja_(log|deps)|config\.(status|log|cache)|\.sconsign\.dblite"
    r"|.*\.(stamp|gcda|gcno|lo|la|dwo)|stamp-h\d*|\.dirstamp"
)
_PRODUCT_FOLDER = re.compile(
    r"(.*/)?(CMakeFiles|__pycache__|node_modules|autom4te\.cache|bazel-[^/]+|\.?zig-cache|zig-out"
    r"|\.(deps|libs|tox|nox|eggs|gradle|cache)|[^/]+\.(egg-info|dSYM)|build/(lib|temp|bdist)\.[^/]+"
    r"|build/lib|htmlcov|\.(\w+_cache|hypothesis|asv|benchmarks|codspeed|ipynb_checkpoints))"
)
# A folder that holds one of these is all a tool's: a build folder, a cache or an environment.
_MARKS = ("CMakeCache.txt", "meson-private", "CACHEDIR.TAG", "pyvenv.cfg", "conda-meta")
_OF_AN_EDITOR = (".idea", ".vscode")
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
_RULE_WITH_A_RECIPE = re.compile(r"^([^\s#:=][^#:=\n]*):(?![:=])(?:.*\\\n)*.*(?:;|\n\t)", re.M)

_CODE = re.compile(
    r".*\.(py[xi]?|pxd|[ch](c|pp|xx|h)?|cuh?|in[cl]|rs|go|java|kt|scala|[cm]?[jt]sx?|rb|swift|zig"
    r"|jl|cs|mm?|f\d*|s|asm)",
    re.IGNORECASE,
)
_SETTINGS_IN_CODE = re.compile(r"(?<!bench_)(?<!test_)(settings|config|secrets|credentials)$")
_NOTE = re.compile(
    r".*(\.(orig|rej|bak|sw[op])|~)|\.DS_Store|nohup\.out|(notes|todo|readme)(\.(md|rst|org))?",
    re.IGNORECASE,
)
_PROSE = re.compile(r".*\.(md|rst|org|log|patch|diff)", re.IGNORECASE)
_FOLDER_OF_PROSE = re.compile(r"(docs?|notes|logs?|changelog\.d|changes|news)/", re.IGNORECASE)
# A benchmark may read every such file in a folder, without naming any.
_REPORT = re.compile(
    r".*\.(txt|out|jsonl?|xml|[ct]sv|html|svg|png|pdf|prof|folded|zip)|\.coverage|perf\.data.*"
)
_READ_BY_A_TOOL = re.compile(
    r"CMake\w+\.\w+|(requirements|constraints|conanfile|meson_options|modules).*\.txt|pom\.xml"
    r"|(package(-lock)?|tsconfig.*|vcpkg.*|asv\.conf|deno)\.json|build\.xml"
)
_READ_BYTES = 1 << 20  # Of each file that is searched.
_SQLITE = b"SQLite format 3\0"
_SQLITE_SIDE_FILE = re.compile(r"(-wal|-shm|-journal|\.[\w-]*lock)$")


def left_out(root: Path, tracked: Files, untracked: Files) -> dict[str, Reason]:
    """Return the untracked files that must not, or need not, travel."""
    folders = _Folders(root, tracked)
    targets = set(_make_targets({**tracked, **untracked}))
    reasons = {}
    for name, path in untracked.items():
        if reason := folders.reason(name) or _reason_of_file(path, is_target=name in targets):
            reasons[name] = reason
    others = {name: path for name, path in untracked.items() if name not in reasons}
    return reasons | dict.fromkeys(_unused(others, {**tracked, **others}), Reason.UNUSED)


def folders_of(name: str) -> list[str]:
    """Return the folders around a file, outermost first, without the root."""
    return [str(folder) for folder in reversed(PurePosixPath(name).parents[:-1])]


class _Folders:
    """Judges each folder once."""

    def __init__(self, root: Path, tracked: Files) -> None:
        self._root = root
        self._ours = [place.resolve() for place in (data_folder(), cache_folder())]
        # A folder in which git tracks only a .gitkeep may still be all a build's.
        sources = (name for name, path in tracked.items() if not path.name.startswith("."))
        self._with_sources = {folder for name in sources for folder in folders_of(name)}
        self._reasons: dict[str, Reason | None] = {}

    def reason(self, name: str) -> Reason | None:
        """Return why a folder around a file, or one to which it links, is left out."""
        linked = [name] if (self._root / name).is_dir() else []
        for folder in [*folders_of(name), *linked]:
            if folder not in self._reasons:
                self._reasons[folder] = self._judge(folder)
            if self._reasons[folder]:
                return self._reasons[folder]
        return None

    def _judge(self, folder: str) -> Reason | None:
        path = self._root / folder
        if path in self._ours:
            return Reason.OURS
        if _SECRET_FOLDER.fullmatch(path.name):
            return Reason.SECRET
        if folder in self._with_sources:
            return None
        if _PRODUCT_FOLDER.fullmatch(folder) or any((path / mark).exists() for mark in _MARKS):
            return Reason.PRODUCT
        if path.name in _OF_AN_EDITOR:
            return Reason.UNUSED
        return Reason.REPOSITORY if (path / ".git").exists() and not path.is_symlink() else None


def _reason_of_file(path: Path, *, is_target: bool) -> Reason | None:
    if _SECRET_FILE.fullmatch(_MARK_OF_A_COPY.sub("", path.name)):
        return Reason.SECRET
    if not path.is_file():
        return None
    if is_target or _PRODUCT_FILE.fullmatch(path.name) or is_compiled(path):
        return Reason.PRODUCT
    if _is_our_database(path.with_name(_SQLITE_SIDE_FILE.sub("", path.name) or path.name)):
        return Reason.OURS
    is_code = bool(_CODE.fullmatch(path.name))
    is_settings = not is_code or bool(_SETTINGS_IN_CODE.search(path.stem))
    has_secret = holds_credential(_text(path), is_code=is_code, is_settings=is_settings)
    return Reason.SECRET if has_secret else None


def _is_our_database(path: Path) -> bool:
    """Return whether a file is a database of ours, an export, or a backup of either."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        if file.read(len(_SQLITE)) != _SQLITE:
            return False
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    except sqlite3.Error:
        return False
    return {"alembic_version", "cpu_features", "series"} <= tables


def _make_targets(files: Files) -> Iterator[str]:
    """Yield the files that a makefile has a recipe for, under their plain names."""
    for name, path in files.items():
        if path.name in _MAKEFILES and path.is_file():
            for targets in _RULE_WITH_A_RECIPE.findall(_text(path)):
                yield from (str(PurePosixPath(name).parent / word) for word in targets.split())


def _unused(candidates: Collection[str], files: Files) -> list[str]:
    """Return the notes and reports to which nothing in the other files leads."""
    sources = {
        name: path
        for name, path in files.items()
        # What a CI job writes is named in its workflow, or in .gitignore.
        if not (_is_document(path.name) or name.startswith(".") or path.name.startswith("."))
    }
    beside_sources = {PurePosixPath(name).parent for name in sources}
    leads = {}
    for name in filter(lambda name: _is_document(files[name].name), candidates):
        path = PurePosixPath(name)
        is_prose, is_inner = _PROSE.fullmatch(path.name), len(path.parts) > 1
        if _NOTE.fullmatch(path.name) or (is_prose and _FOLDER_OF_PROSE.match(name)):
            leads[name] = {path.name}
        elif not is_inner or (is_prose and path.parent in beside_sources):
            leads[name] = {path.name, f'("*{path.suffix}"', f"('*{path.suffix}'"}  # Or a glob.
        elif path.parent not in beside_sources:
            # The forms in which code names a folder, as against using that word.
            forms = ("{}/", "/{}", '"{}"', "'{}'", " {}\n")
            leads[name] = {form.format(folder) for folder in path.parts[:-1] for form in forms}
    unseen = set[str]().union(*leads.values())
    for source in sources.values():
        if unseen and source.is_file():
            text = _text(source)
            unseen = {lead for lead in unseen if lead not in text}
    return [name for name in leads if leads[name] <= unseen]


def _is_document(file_name: str) -> bool:
    looks_like_one = any(form.fullmatch(file_name) for form in (_NOTE, _PROSE, _REPORT))
    return looks_like_one and not _READ_BY_A_TOOL.fullmatch(file_name)


def _text(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_READ_BYTES)
