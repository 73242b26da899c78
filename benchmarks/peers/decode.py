"""Times 4-bit weights against reading as much memory, and against ONNX Runtime's MatMulNBits."""

from benchfleet.kernels import catalog
from peers.turns import compare_all

READS = {1: "bandwidth/read/256MiB", "all": "bandwidth/read/256MiB/threads=all"}


def compare(node, machine, wanted):
    cases = [case for case in catalog.select(["matmul/decode/q4"], cores=2) if wanted(str(case))]
    reads = {str(case): [READS[case.settings.threads]] for case in cases if case.params["n"] == 1}
    compare_all(reads, node, machine)
    peers = {name: [name.replace("decode", "onnxruntime")] for name in map(str, cases)}
    compare_all(peers, node, machine)
