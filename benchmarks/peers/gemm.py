"""Times gemm against OpenBLAS, and in s8 and bf16 against PyTorch's oneDNN and ONNX Runtime."""

from benchfleet.kernels import catalog
from peers.turns import compare_all

LIBRARIES = {"f32": ["blas"], "f64": ["blas"], "s8": ["torch", "onnxruntime"], "bf16": ["torch"]}


def compare(node, machine, wanted):
    for dtype, libraries in LIBRARIES.items():
        names = filter(wanted, map(str, catalog.select([f"matmul/gemm/{dtype}"], cores=2)))
        peers = {name: [name.replace("gemm", library) for library in libraries] for name in names}
        compare_all(peers, node, machine)
