"""Each kind of work as Triton kernels, of which the card's fastest is checked and timed."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.case import Case, format_bytes
from benchfleet.kernels.gpu.backend import in_batches
from benchfleet.kernels.gpu.names import SOFTWARE
from benchfleet.kernels.gpu.native import elementwise, gemm, reductions
from benchfleet.kernels.gpu.native.card import Card, Tensor, open_card
from benchfleet.kernels.gpu.native.launch import Launch, tuned
from benchfleet.kernels.gpu.native.products import Product
from benchfleet.kernels.harness import Sampler, wall_clock
from benchfleet.kernels.matmul.operands import Operands
from benchfleet.kernels.vector.target import Unsupported

_OLDEST = (8, 0)  # The first compute capability that Triton supports.


class Native:
    def __init__(self, card: Card) -> None:
        self.card = card

    @classmethod
    def on(cls, member: str) -> "Native":
        if member == SOFTWARE:
            return cls(Card(torch.device("cpu")))
        if member.startswith(SOFTWARE):
            raise Unsupported("Triton's interpreter is one device, named software")
        if ((card := open_card(member)).capability or (0, 0)) < _OLDEST:
            raise Unsupported("the triton back end needs an NVIDIA card from Ampere on")
        return cls(card)

    def require_buffer(self, size: int) -> None:
        if self.card.has_events and size > (total := torch.cuda.mem_get_info(self.card.device)[1]):
            has = format_bytes(total >> 20 << 20)
            raise Unsupported(f"it needs a buffer of {format_bytes(size)}; the GPU has {has}")

    def launch(self) -> Sampler:
        def start_and_wait() -> None:
            with self.card.current():
                elementwise.EMPTY()
            self.card.wait()

        start_and_wait()
        return in_batches(wall_clock(start_and_wait))

    def transfer(self, sent: Array, received: Array, *, upload: bool) -> Sampler:
        """The host's side is page-locked, so that the card's copy engine reaches it directly."""
        source = torch.from_numpy(sent)
        source = source.pin_memory() if self.card.has_events else source
        target = torch.zeros(sent.shape, pin_memory=self.card.has_events)
        buffer = torch.zeros(sent.shape, device=self.card.device)
        send = self.card.sampler(partial(buffer.copy_, source, non_blocking=True))
        fetch = self.card.sampler(partial(target.copy_, buffer, non_blocking=True))
        received[:] = target.numpy()
        return send if upload else fetch

    def map(self, op: str, inputs: Array, outputs: Array) -> Sampler:
        x, y = self.card.upload(inputs), self.card.upload(outputs)
        return self._fastest(elementwise.map_variants(op, x, y), y, outputs)

    def broadcast(self, op: str, a: Array, b: Array, c: Array) -> Sampler:
        operands = list(map(self.card.upload, (a, b, c)))
        return self._fastest(elementwise.broadcast_variants(op, *operands), operands[-1], c)

    def reduce(self, op: str, x: Array, y: Array, axis: int) -> Sampler:
        source, result = self.card.upload(x), self.card.upload(y)
        folded = source.view(-1, x.shape[axis], int(np.prod(x.shape[axis + 1 :])))
        return self._fastest(reductions.variants(op, folded, result, source), result, y)

    def _fastest(self, variants: Sequence[Launch], result: Tensor, into: Array) -> Sampler:
        _, sample = tuned(self.card, variants)
        result.fill_(85)  # Or the other variants' output would pass for this one's.
        sample(1)
        into[:] = result.cpu().numpy()
        return sample

    def product(self, case: Case) -> Sampler:
        if case.dtype == "bf16" and not self.card.has_events:
            raise Unsupported("Triton's interpreter cannot multiply bf16")
        product = Product.of(self.card, case)
        _, sample = tuned(self.card, gemm.variants(self.card, product))
        product.check(sample)
        return sample

    def product_with_transfers(self, operands: Operands) -> Sampler:
        on_host = operands.a, operands.b, operands.c
        a, b, c = map(torch.from_numpy, on_host)
        product = Product("f32", *map(self.card.upload, on_host))
        kernel, _ = tuned(self.card, gemm.variants(self.card, product))

        def multiply() -> None:
            with self.card.current():
                product.a.copy_(a)
                product.b.copy_(b)
                kernel()
                c.copy_(product.c)  # This waits for the kernel.

        return wall_clock(multiply)
