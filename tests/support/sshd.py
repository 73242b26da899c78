"""Bare hosts with a real sshd. Each has its own name, /home and /tmp, and a user without root."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from benchfleet.orchestrator.fleet.enrolling import hosts, packages
from support import needs
from support.commands import wait_until

USER, _UID = "bench", 61234
_CLIENT = """IdentityFile {folder}/key
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
LogLevel ERROR
"""
_SERVER = """HostKey /home/sshd/key
AuthorizedKeysFile /home/sshd/key.pub
StrictModes no
UsePAM no
PidFile none
"""
_BOOT = """hostname {name}
mount --bind {folder}/passwd /etc/passwd
mount --bind {folder}/home /home
mount --bind {folder}/tmp /tmp
exec {sshd} -De -f /home/sshd/config
"""


def client(folder, prefix=()):
    """Make a key, and return a PATH whose `ssh` uses it, from within a namespace if given one."""
    ssh = needs.program("ssh", "openssh-client")
    (folder := folder / "ssh").mkdir()
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    (folder / "config").write_text(_CLIENT.format(folder=folder))
    (folder / "ssh").write_text(
        f'#!/bin/sh\nexec {" ".join(prefix)} {ssh} -F {folder}/config "$@"\n'
    )
    (folder / "ssh").chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


class SshHost:
    def __init__(self, lab, name, host_name=None, hide=()):
        """`hide` names programs that the host is to lack."""
        self.host = host = lab.host(name)
        self.url, self.home = f"ssh://{USER}@{host.address}", host.folder / "home" / USER
        self.home.mkdir(parents=True)
        os.chown(self.home, _UID, _UID)
        (host.folder / "tmp").mkdir()
        (host.folder / "tmp").chmod(0o1777)
        shutil.copytree(lab.folder / "ssh", host.folder / "home/sshd")
        (host.folder / "home/sshd/config").write_text(_SERVER)
        account = f"{USER}:*:{_UID}:{_UID}::/home/{USER}:/bin/sh\n"
        (host.folder / "passwd").write_text(Path("/etc/passwd").read_text() + account)
        Path("/run/sshd").mkdir(exist_ok=True)
        sshd = needs.program("/usr/sbin/sshd", "openssh-server")
        self._boot = "".join(f"mount --bind /dev/null {program}\n" for program in hide)
        self._boot += _BOOT.format(name=host_name or name, folder=host.folder, sshd=sshd)
        self.start()

    def start(self):
        (log := self.host.folder / "log").write_text("")
        with log.open("a") as file:
            command = [*self.host.prefix, "unshare", "--uts", "sh", "-ec", self._boot]
            self.host.service = subprocess.Popen(command, stderr=file)
        wait_until(lambda: "listening" in self.host.log or self.host.service.poll())
        assert self.host.service.poll() is None, self.host.log

    def processes(self):
        return [process for process in self.host.processes() if process.uids().real == _UID]

    def files(self):
        """Return the files that its user has, but for the lock that all users of a host share."""
        found = (*self.home.rglob("*"), *(self.host.folder / "tmp").rglob("*"))
        return [path for path in found if not path.is_dir() and path.name != "benchfleet.lock"]


def python_mirror(folder):
    """Return a list of downloads for uv, whose one entry is conda-forge's Python."""
    creating = ["create", "-qy", "-p", folder / "python", "-c", "conda-forge"]
    minor = "{}.{}".format(*sys.version_info)
    subprocess.run(["micromamba", *creating, f"python={minor}"], check=True)
    with tarfile.open(archive := folder / "python.tar.gz", "w:gz", compresslevel=1) as file:
        file.add(folder / "python", "python")
    version = dict(zip(("major", "minor", "patch"), sys.version_info, strict=False))
    entry = {"name": "cpython", "arch": {"family": platform.machine(), "variant": None}}
    entry |= {"os": "linux", "libc": "gnu", "url": archive.as_uri(), **version}
    (folder / "downloads.json").write_text(json.dumps({"mirrored": entry}))
    return folder / "downloads.json"


def fetch_agent():
    """Put the packages for a host like this machine in the cache."""
    packages.release(
        hosts.platform_of("Linux", platform.machine(), os.confstr("CS_GNU_LIBC_VERSION")),
        None,
        print,
    )
