"""Times the quantize suite against likwid-bench's copy over as many bytes."""

from benchfleet.kernels import catalog
from peers import likwid


def compare(node, machine, wanted):
    likwid.print_header()
    for name in filter(wanted, map(str, catalog.SUITES["quantize"].cases)):
        likwid.compare_case(name, "copy", machine)
