"""Build FOLDER/kernel and FOLDER/root: a 32-bit ARM board with only BusyBox and dropbear.

Usage: build_armv7_board.py FOLDER. FOLDER/debian also gets Google Benchmark for that board.
"""

import shutil
import sys
from pathlib import Path

from build_aarch64_python import unpack_debian

PACKAGES = ("busybox-static", "dropbear-bin", "linux-image-armmp", "libbenchmark-dev")
LIBRARIES = ("ld-linux-armhf", "libc", "libm", "libcrypt", "libz", "libtom*", "libgmp", "libgcc_s")
MODULES = ("virtio", "virtio_ring", "virtio_mmio", "failover", "net_failover", "virtio_net")
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
for module in {" ".join(MODULES)}; do insmod /lib/$module.ko; done 2>/dev/null
ifconfig eth0 10.0.2.15 netmask 255.255.255.0 up; route add default gw 10.0.2.2
dropbear -RFEs
"""


def main():
    folder = Path(sys.argv[1]).absolute()
    shutil.rmtree(folder, ignore_errors=True)
    unpack_debian(folder / "apt", debian := folder / "debian", "armhf", *PACKAGES)
    shutil.copy(next(debian.glob("boot/vmlinuz-*")), folder / "kernel")
    root = folder / "new"
    for name in ("bin", "dev", "etc/dropbear", "lib", "proc", "root/.ssh", "sys", "tmp"):
        (root / name).mkdir(parents=True)
    for program in ("busybox", "dropbear"):
        shutil.copy(next(debian.glob(f"**/*bin/{program}")), root / "bin")
    patterns = [f"arm-linux-gnueabihf/{name}.so.*" for name in LIBRARIES]
    for pattern in (*patterns, *(f"{name}.ko" for name in MODULES)):
        for file in debian.rglob(pattern):
            shutil.copy(file, root / "lib")
    shutil.rmtree(debian / "lib/modules")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    root.rename(folder / "root")


if __name__ == "__main__":
    main()
