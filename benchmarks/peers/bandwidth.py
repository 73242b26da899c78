"""Times read, copy and triad against likwid-bench: in half of L1, half of L2, and memory."""

from benchfleet.kernels.case import format_bytes
from peers import likwid

JOBS = {"read": "load", "copy": "copy", "triad": "stream"}  # likwid's "triad" has four arrays.


def compare(node, machine, wanted):
    caches = machine.cpu.core_types[0].caches
    likwid.print_header()
    for op, job in JOBS.items():
        for size in (caches["l1d"] // 2, caches["l2"] // 2, 256 << 20):
            for threads in ("", "/threads=all"):
                if wanted(name := f"bandwidth/{op}/{format_bytes(size)}{threads}"):
                    likwid.compare_case(name, job, machine)
