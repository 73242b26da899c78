"""A product whose matrices are on the host: one band of rows is sent while another is fetched."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial

import torch

from benchfleet.kernels.buffers import Array, chunks
from benchfleet.kernels.gpu.native import gemm
from benchfleet.kernels.gpu.native.card import Card
from benchfleet.kernels.gpu.native.launch import tuned
from benchfleet.kernels.harness import Sampler, wall_clock
from benchfleet.kernels.matmul.operands import Operands

_BAND_ROWS = 2048  # Enough to keep every multiprocessor busy.
_STREAMS = 3  # One band arrives, one is multiplied, and one leaves.
_FOR_ALL_CARDS = 1  # cudaHostRegisterPortable


@contextmanager
def page_locked(arrays: Sequence[Array]) -> Iterator[None]:
    """Let the cards' copy engines reach the arrays, with no copy on the host between."""
    runtime = torch.cuda.cudart()
    with ExitStack() as stack:
        for array in arrays:
            address = array.ctypes.data
            torch.cuda.check_error(runtime.cudaHostRegister(address, array.nbytes, _FOR_ALL_CARDS))
            stack.callback(runtime.cudaHostUnregister, address)
        yield


def product(card: Card, operands: Operands) -> Sampler:
    on_host = operands.a, operands.b, operands.c
    host_a, host_b, host_c = map(torch.from_numpy, on_host)
    a, b, c = map(card.upload, on_host)
    bands, variants_on = list(chunks(len(a), _BAND_ROWS)), partial(gemm.variants, card, "f32")
    best, _ = tuned(card, variants_on, [(a[bands[0]], b, c[bands[0]])])
    c.fill_(12345)  # Or the trials' output would pass for the product's.
    card.wait()
    kernels = [variants_on(a[rows], b, c[rows])[best] for rows in bands]
    streams = [torch.cuda.Stream(card.device) for _ in range(_STREAMS) if card.has_events]

    def multiply() -> None:
        with card.current():
            b.copy_(host_b)  # It returns when B has arrived.
            for turn, (rows, kernel) in enumerate(zip(bands, kernels, strict=True)):
                with torch.cuda.stream(streams[turn % _STREAMS]) if streams else nullcontext():
                    a[rows].copy_(host_a[rows], non_blocking=True)
                    kernel()
                    host_c[rows].copy_(c[rows], non_blocking=True)
        card.wait()

    return wall_clock(multiply)
