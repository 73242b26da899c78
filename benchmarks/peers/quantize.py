"""Times the quantize suite against the bandwidth suite's copy of as many bytes, at every level."""

from dataclasses import replace

from benchfleet.kernels import catalog
from benchfleet.kernels.case import format_bytes
from peers.turns import compare_all

ELEMENTS = {"L1": 1 << 12, "L2": 1 << 15, "L3": 1 << 20, "memory": 1 << 26}
ROW = 1024  # Elements in a channel.


def compare(node, machine, wanted):
    for level, count in ELEMENTS.items():
        peers = {}
        for listed in catalog.SUITES["quantize"].cases:
            case = replace(listed, shape=(count // ROW, ROW) if listed.shape[1:] else (count,))
            if wanted(str(case)):
                size = format_bytes(catalog.cost(case, 1).footprint >> 10 << 10)
                peers[str(case)] = [f"bandwidth/copy/{size}"]
        print(f"### {level}\n")
        compare_all(peers, node, machine)
