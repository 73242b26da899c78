"""Build FOLDER/python: Debian's aarch64 Python with NumPy and Numba, run by qemu-user.

Usage: build_aarch64_python.py FOLDER. Nothing outside FOLDER changes.
"""

import getpass
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

CONSTRAINTS = Path(__file__).parents[2] / "constraints.txt"


def unpack_debian(state, root, arch, *packages):
    """Run apt as if on another machine with nothing installed, and only download."""
    for name in ("lists", "archives"):
        (state / name / "partial").mkdir(parents=True)
    (state / "status").touch()
    settings = {
        "APT::Architecture": arch,
        "APT::Architectures::": arch,
        "APT::Install-Recommends": "false",
        "APT::Sandbox::User": getpass.getuser(),
        "Dir::Cache": state,
        "Dir::Cache::archives": state / "archives",
        "Dir::State::lists": state / "lists",
        "Dir::State::status": state / "status",
        "Debug::NoLocking": "true",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--download-only", *packages], check=True)
    for package in (state / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, root], check=True)
    shutil.rmtree(state)


def main():
    folder = Path(sys.argv[1]).absolute()
    root, wrapper = folder / "root", folder / "python"
    shutil.rmtree(root, ignore_errors=True)
    shutil.rmtree(folder / "apt", ignore_errors=True)
    unpack_debian(folder / "apt", root, "arm64", "python3", "libstdc++6")
    python = (root / "usr/bin/python3").resolve()
    wheels = [
        *("--only-binary=:all:", f"--python-version={python.name.removeprefix('python')}"),
        *(f"--platform=manylinux_2_{glibc}_aarch64" for glibc in (17, 27, 28)),
        *(f"--target={root}/usr/lib/python3/dist-packages", f"--constraint={CONSTRAINTS}"),
    ]
    packages = ["numba", "ml-dtypes", "threadpoolctl"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *wheels, *packages], check=True)
    qemu = ["qemu-aarch64-static", "-L", root, "-E", f"PYTHONHOME={root}/usr", python]
    wrapper.write_text(
        f'#!/bin/sh\n# QEMU_CPU picks the CPU.\nexec {shlex.join(map(str, qemu))} "$@"\n'
    )
    wrapper.chmod(0o755)


if __name__ == "__main__":
    main()
