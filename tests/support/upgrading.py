"""The last release itself, from git, and the manual's steps that take a lab from it to this one."""

import subprocess
import sys

from support import needs
from support.commands import BENCHFLEET, benchfleet, wait_until

RELEASE, RELEASE_COMMIT = "0.2.0", "75b0503"


def install_last_release(folder):
    """Return its command. It shares this environment's libraries."""
    source, python = folder / "source", folder / "bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    source.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE_COMMIT], cwd=needs.REPOSITORY)
    subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, source], check=True)
    libraries = [path for path in sys.path if path.endswith("site-packages")]
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text("\n".join(libraries))
    return str(folder / "bin/benchfleet")


def upgrade(lab, names, before_migrating=lambda: None):
    """Follow docs/upgrading.md."""
    lab.head.stop()
    backup = ["db", "export", lab.folder / "backup.db", "--db", lab.url]
    subprocess.run([lab.program, *backup], check=True, capture_output=True)
    before_migrating()
    benchfleet("db", "upgrade", "--db", lab.url)
    lab.program = lab.head.program = BENCHFLEET
    lab.token.unlink()
    lab.head.start()
    wait_until(lab.token.exists)
    for host in map(lab.hosts.get, names):
        host.stop()
        host.program = BENCHFLEET
        host.start()
    lab.wait_online(*names)
