"""Builds the stand-ins for NVIDIA's driver libraries."""

import subprocess

from support import needs


def build(folder, name):
    source = needs.REPOSITORY / "tests/fixtures/made_up_nvidia.c"
    command = [needs.program("gcc", "g++"), "-shared", "-fPIC", f"-Wl,-soname,{name}", source]
    subprocess.run([*command, "-o", folder / name], check=True)
    return folder / name
