"""Time the kernels beside native libraries, interleaved, and print Markdown tables.

    python benchmarks/against_peers.py [SECTION...] [--only GLOB]

It needs the extra `peers`, Debian's likwid, and for XNNPACK `pip install --no-deps executorch`.
Unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE, and run nothing else meanwhile.
docs/performance.md explains the method.
"""

import argparse
import os
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path

from benchfleet.agent.measure.describe import describe
from benchfleet.agent.measure.host_lock import host_lock
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels.vector.target import Target

SECTIONS = ("bandwidth", "quantize", "unary", "gemm", "decode")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="|".join(SECTIONS), default=SECTIONS)
    parser.add_argument("--only", default="*", help="a glob of case names")
    arguments = parser.parse_args()
    node = NodeSettings()
    machine = describe(node)
    target = Target.choose(machine.cpu.arch, machine.cpu.features)
    cache = Path(node.cache, "kernels", machine.environment["kernels"], f"{target}-peers")
    os.environ.update(target.environment(), NUMBA_CACHE_DIR=str(cache), OPENBLAS_NUM_THREADS="1")
    print(f"{machine.cpu.name} ({machine.cpu.microarchitecture}), level {target.level.name}")
    with host_lock():
        for section in arguments.sections:
            print(f"\n## {section}\n")
            compare = import_module(f"peers.{section}").compare
            compare(node, machine, lambda name: fnmatchcase(name, arguments.only))


if __name__ == "__main__":
    main()
