"""The archives that a node gets: this server's own agent with what it needs, and a Python."""

import ast
import hashlib
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

from benchfleet.agent import VERSION
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.folders import cache_folder

PYTHON = "{}.{}".format(*sys.version_info)
# Those of benchfleet's dependencies that an agent needs.
NEEDED = re.compile(
    r"archspec|asv-runner|cryptography|iced-x86|json5|memray|ml-dtypes|numba|numpy|platformdirs"
    r"|psutil|py-cpuinfo2|py-spy|pydantic|pyelftools|pympler|python-dateutil|ray|threadpoolctl"
    r"|tree-sitter.*|uv|webencodings"
)
# A gate's stopping rule travels to the node, which so needs the statistics too.
_OWN_PACKAGES = ("agent", "kernels", "orchestrator/analysis", "orchestrator/model")
_EXTRAS = {None: (), "gpu": ("gpu",), "cuda": ("gpu", "cuda")}
_SITE = f"lib/python{PYTHON}/site-packages"
_UNUSED = re.compile(
    rf"{_SITE}/(ray/(data|jars|llm|rllib|serve|train|tune|dashboard/client)|(numba|numpy/\w+)/tests)"
)
_PIP_SETTINGS = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "cert": "SSL_CERT_FILE",
}
Say = Callable[[str], object]


@dataclass(frozen=True)
class Platform:
    wheels: str  # As uv names the wheels that it runs, such as "x86_64-manylinux_2_36".
    python: str  # And its build of Python, such as "linux-x86_64-gnu".
    macos: str = ""  # Its version.


def release_name(platform: Platform, extra: str | None) -> str:
    """Return a name that changes with anything in the release."""
    described = repr((_code_digest(), _requirements(extra), _pins(), platform, PYTHON))
    return f"{VERSION}-{hashlib.sha256(described.encode()).hexdigest()[:12]}"


def release(platform: Platform, extra: str | None, say: Say) -> Path:
    """Return the archive of a virtual environment's packages, at the versions that run here."""

    def fill(scratch: Path, archive: tarfile.TarFile) -> None:
        variables = _index_variables()
        index = re.sub(r"//[^/]*@|\?.*", "//", variables.get("UV_DEFAULT_INDEX", "")).rstrip("/")
        say(f"fetching packages for {platform.wheels} from {index or 'this machine’s index'}")
        (scratch / "pins.txt").write_text("\n".join(_pins()))
        options = [f"--python={sys.executable}", f"--python-platform={platform.wheels}"]
        options += ["--prefix=release", "--constraint=pins.txt", "--only-binary=:all:"]
        # As pip does: a local index may have a version only for this architecture. All are pinned.
        options += ["--index-strategy=unsafe-best-match"]
        options += ["--no-index"] * (_pip_settings().get("no-index", "0") in ("1", "true", "yes"))
        variables |= {"MACOSX_DEPLOYMENT_TARGET": platform.macos} if platform.macos else {}
        _uv(["pip", "install", *options, *_requirements(extra)], scratch, variables)
        (info := scratch / f"release/{_SITE}/benchfleet-{VERSION}.dist-info").mkdir()
        (info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: benchfleet\nVersion: {VERSION}\n"
        )
        for folder in ("bin", "lib"):
            archive.add(scratch / "release" / folder, folder, filter=_if_used)
        for path, name in _own_files():
            archive.add(path.resolve(), f"{_SITE}/benchfleet/{name}")

    return _archive(f"{platform.wheels}-{extra or 'cpu'}", release_name(platform, extra), fill)


def python(platform: Platform, say: Say) -> Path:
    """Return the archive of a Python of this one's minor version, which runs from any folder."""

    def fill(scratch: Path, archive: tarfile.TarFile) -> None:
        say(f"fetching Python {PYTHON} for {platform.python}, as `uv python install` does")
        build = f"cpython-{PYTHON}-{platform.python}"
        _uv(["python", "install", "--no-bin", f"--install-dir={scratch}", build], scratch, {})
        for path in next(scratch.glob(f"cpython-{PYTHON}.*")).iterdir():
            archive.add(path, path.name)

    return _archive(f"python-{platform.python}", PYTHON, fill)


def _archive(kind: str, name: str, fill: Callable[[Path, tarfile.TarFile], None]) -> Path:
    """Return an archive, which is made once. Only the latest of each kind is kept."""
    (folder := cache_folder() / "agents" / kind).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (path := folder / f"{name}.tar.gz").exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                with tarfile.open(new := folder / "new", "w:gz", compresslevel=1) as archive:
                    fill(Path(scratch), archive)
                for old in folder.glob("*.tar.gz"):
                    old.unlink()
                new.replace(path)
    return path


def _if_used(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if _UNUSED.fullmatch(member.name) else member


def _uv(arguments: Sequence[str], folder: Path, variables: Mapping[str, str]) -> None:
    command = [find_uv_bin(), "--quiet", "--system-certs", f"--cache-dir={cache_folder() / 'uv'}"]
    done = subprocess.run(
        [*command, *arguments], cwd=folder, env={**os.environ, **variables}, capture_output=True
    )
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise BenchfleetError(f"this machine could not fetch what it needs: {said}")


def _index_variables() -> dict[str, str]:
    """Return uv's variables for the index: its own, and else what pip is configured with."""
    of_pip = {
        variable: ("," if key == "find-links" else " ").join(value.split())
        for key, variable in _PIP_SETTINGS.items()
        if (value := _pip_settings().get(key))
    }
    if "UV_INDEX_URL" in os.environ:
        of_pip["UV_DEFAULT_INDEX"] = os.environ["UV_INDEX_URL"]
    return of_pip | {
        name: os.environ[name] for name in _PIP_SETTINGS.values() if name in os.environ
    }


@cache
def _pip_settings() -> dict[str, str]:
    """Return pip's settings, or none if it is not installed."""
    listed = subprocess.run([sys.executable, "-Pm", "pip", "config", "list"], capture_output=True)
    found = re.findall(r"^(global|install|:env:)\.([\w-]+)=(.*)$", listed.stdout.decode(), re.M)
    found.sort(key=lambda setting: ("global", "install", ":env:").index(setting[0]))
    return {key: ast.literal_eval(value) for _, key, value in found}


def _requirements(extra: str | None) -> list[str]:
    found = []
    for line in metadata.requires("benchfleet") or ():
        name, *of_extra = re.findall(r"^[\w.-]+|(?<=extra == \")\w+", line)
        if not of_extra and NEEDED.fullmatch(name):
            found.append(line)
        elif of_extra and of_extra[0] in _EXTRAS[extra] and name != "benchfleet":
            found.append(re.sub(r"(;| and) extra == \"\w+\"", "", line))
    return found


@cache
def _pins() -> list[str]:
    """Return what is installed here, less a build's label, such as +cpu."""
    installed = {package.name: package.version for package in reversed([*metadata.distributions()])}
    return sorted(f"{name}=={version.partition('+')[0]}" for name, version in installed.items())


def _own_files() -> Iterator[tuple[Path, str]]:
    for package in _OWN_PACKAGES:
        folder = Path(import_module(f"benchfleet.{package.replace('/', '.')}").__path__[0])
        for path in sorted(folder.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                yield path, f"{package}/{path.relative_to(folder)}"


@cache
def _code_digest() -> str:
    digest = hashlib.sha256()
    for path, name in _own_files():
        digest.update(f"{name}\0".encode() + path.read_bytes())
    return digest.hexdigest()
