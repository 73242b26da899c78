"""Real targets: an armv7 board under qemu-system, and an sshd on loopback."""

import os
import pwd
import shutil
import socket
import subprocess
from pathlib import Path

from support import needs
from support.commands import wait_until

BUILT = needs.REPOSITORY / ".venv/armv7"
_SERVER = """ListenAddress 127.0.0.1:{port}
HostKey {keys}/key
AuthorizedKeysFile {keys}/key.pub
StrictModes no
UsePAM no
PidFile none
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class _Target:
    """`folder` is as given to `sshd.client`."""

    def __enter__(self):
        self.start()
        wait_until(lambda: self.shell("echo up") or self.process.poll() is not None, every=0.3)
        assert self.process.poll() is None
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def shell(self, script):
        command = [self._folder / "ssh/ssh", "-oConnectTimeout=5", f"ssh://{self._login}", script]
        return subprocess.run(command, capture_output=True, text=True).stdout


class Armv7Board(_Target):
    def __init__(self, folder, prefix=(), address="127.0.0.1"):
        self._qemu = [*prefix, needs.program("qemu-system-arm", "qemu-system-arm")]
        if not (BUILT / "root").exists():
            needs.lacking("a board: make armv7")
        self._folder, self._forwarded = folder, f"{address}:{free_port()}"
        self._login = f"root@{self._forwarded}"
        self.url = f"ssh://{self._login}"
        shutil.copytree(BUILT / "root", root := folder / "board-root")
        shutil.copy(folder / "ssh/key.pub", root / "root/.ssh/authorized_keys")
        packing = "find . | cpio --quiet -o -H newc -R 0:0 > ../initrd"
        needs.program("cpio", "cpio")
        subprocess.run(packing, shell=True, cwd=root, check=True)

    def start(self):
        options = ["-M", "virt", "-cpu", "cortex-a15", "-m", "512", "-nodefaults", "-nographic"]
        options += ["-kernel", BUILT / "kernel", "-initrd", self._folder / "initrd"]
        options += ["-netdev", f"user,id=net,restrict=on,hostfwd=tcp:{self._forwarded}-:22"]
        options += ["-device", "virtio-net-device,netdev=net", "-append", "quiet"]
        self.process = subprocess.Popen([*self._qemu, *options], stdin=subprocess.DEVNULL)

    def reboot(self):
        self.__exit__()
        self.start()


class LoopbackHost(_Target):
    """This machine, as a target. With `sensors`, that folder is its /sys/class/thermal."""

    def __init__(self, folder, sensors=None):
        self._folder, port = folder, free_port()
        self._login = f"{pwd.getpwuid(os.getuid()).pw_name}@127.0.0.1:{port}"
        self.port, self.files = port, folder / "target"
        self.url = f"ssh://{self._login}{self.files}"
        (config := folder / "sshd").write_text(_SERVER.format(port=port, keys=folder / "ssh"))
        self._command = [needs.program("/usr/sbin/sshd", "openssh-server"), "-Df", config]
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        if sensors:
            needs.lab_rights()
            mounting = f'mount --bind {sensors} /sys/class/thermal && exec "$@"'
            self._command[:0] = ["unshare", "--mount", "sh", "-c", mounting, "sh"]

    def start(self):
        self.process = subprocess.Popen(self._command)
