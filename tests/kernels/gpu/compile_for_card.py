"""Compile every variant of some native cases for an NVIDIA card, and describe the machine code.

    python compile_for_card.py CAPABILITY CASE...

It needs no card. It is a program of its own, since Triton's interpreter must not be switched on.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from benchfleet.kernels import catalog
from benchfleet.kernels.gpu.native import attention, elementwise, gemm, products, reductions
from benchfleet.kernels.gpu.native.card import Card
from benchfleet.kernels.matmul.cases import dimensions
from benchfleet.kernels.suite import element_types


def variants_of(case, card):
    """Tensors are never filled, so they take no memory."""
    if case.op == "launch":
        return [elementwise.empty(card)]
    if case.op == "gemm":
        (m, n, k), (source, result, *_) = dimensions(case), products._TYPES[case.dtype]
        a, b = torch.empty(m, k, dtype=source), torch.empty(n, k, dtype=source).T
        return gemm.variants(card, case.dtype, a, b, torch.empty(m, n, dtype=result))
    if case.op == "attention":
        heads, tokens, size = case.shape
        queries, cache = torch.empty(heads, size), torch.empty(heads // 4, tokens, size).half()
        variants = attention.variants(card, queries.half(), cache, cache, queries)
        return [launch for variant in variants for launch in (variant.attend, variant.join)]
    x = torch.empty(case.shape)
    if case.op in ("add", "mul"):
        return elementwise.broadcast_variants(card, case.op, x, x, x)
    if case.suite == "tensor":
        return reductions.variants(card, case.op, x, x, x)
    types = {4: torch.float32, 2: torch.float16, 1: torch.uint8}
    sizes = [element.size for element in element_types(case)] if case.dtype else [4, 4]
    return elementwise.map_variants(
        card, case.op, *(torch.empty(case.shape, dtype=types[s]) for s in sizes)
    )


def described(variant):
    kernel = variant.kernel.warmup(*variant.arguments, grid=(1,), **variant.keywords)
    with tempfile.NamedTemporaryFile() as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin.name]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {
        "instructions": sorted(
            set(re.findall(r"^\s*(?:@\S+ )?([a-z][\w.:]+)", kernel.asm["ptx"], re.M))
        ),
        "shared": kernel.metadata.shared,
        "spilled": int(re.search(r"STACK:(\d+)", usage)[1]),
    }


if __name__ == "__main__":
    capability, *names = int(sys.argv[1]), *sys.argv[2:]
    target = GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: target,
            get_current_device=lambda: 0,
            get_current_stream=lambda _: 0,
        )
    )
    card = Card()
    card.capability, card.processors, card.has_events = divmod(capability, 10), 100, True
    found = {name: list(map(described, variants_of(catalog.parse(name), card))) for name in names}
    print(json.dumps(found))
