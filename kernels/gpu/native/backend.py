"""Each kind of work as Triton kernels, of which the card's fastest is checked and timed."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import prod

import torch

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.case import Case, format_bytes
from benchfleet.kernels.gpu.names import SOFTWARE
from benchfleet.kernels.gpu.native import elementwise, gemm, reductions, transfers
from benchfleet.kernels.gpu.native.card import Call, Card, open_card
from benchfleet.kernels.gpu.native.launch import tuned
from benchfleet.kernels.gpu.native.products import Product
from benchfleet.kernels.gpu.native.requirements import require_c_toolchain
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
            return cls(Card())
        if member.startswith(SOFTWARE):
            raise Unsupported("Triton's interpreter is one device, named software")
        if not (card := open_card(member)).is_at_least(_OLDEST):
            raise Unsupported("the triton back end needs an NVIDIA card from Ampere on")
        require_c_toolchain()
        return cls(card)

    def require_buffer(self, size: int) -> None:
        if self.card.has_events and size > (total := torch.cuda.mem_get_info(self.card.device)[1]):
            has = format_bytes(total >> 20 << 20)
            raise Unsupported(f"it needs a buffer of {format_bytes(size)}; the GPU has {has}")

    def launch(self) -> Sampler:
        empty = elementwise.empty(self.card)

        def start_and_wait() -> None:
            with self.card.current():
                empty()
            self.card.wait()

        start_and_wait()
        return wall_clock(start_and_wait)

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

    def map(self, op: str, inputs: Array, outputs: Array, *, rotate: bool = True) -> Sampler:
        variants = partial(elementwise.map_variants, self.card, op)
        return self._fastest(variants, inputs, outputs, rotate=rotate)

    def broadcast(self, op: str, a: Array, b: Array, c: Array) -> Sampler:
        return self._fastest(partial(elementwise.broadcast_variants, self.card, op), a, b, c)

    def reduce(self, op: str, x: Array, y: Array, axis: int) -> Sampler:
        folded = x.reshape(-1, x.shape[axis], prod(x.shape[axis + 1 :]))
        return self._fastest(partial(reductions.variants, self.card, op), folded, y)

    def _fastest(
        self, variants_on: Callable[..., Sequence[Call]], *arrays: Array, rotate: bool = True
    ) -> Sampler:
        """Return the sampler of the fastest variant. Its output goes into the last array."""
        tensors = list(map(self.card.upload, arrays))
        copies = self.card.copies(*tensors) if rotate else [tensors]
        _, sample = tuned(self.card, variants_on, copies)
        tensors[-1].fill_(85)  # Or the other variants' output would pass for this one's.
        sample(1)
        torch.from_numpy(arrays[-1]).copy_(tensors[-1])
        return sample

    def product(self, case: Case) -> Sampler:
        if case.dtype == "bf16" and not self.card.has_events:
            raise Unsupported("Triton's interpreter cannot multiply bf16")
        product = Product.of(self.card, case)
        copies = self.card.copies(product.a, product.b, product.c)
        _, sample = tuned(self.card, partial(gemm.variants, self.card, product.dtype), copies)
        product.check(sample)
        return sample

    def page_locked(self, *arrays: Array) -> AbstractContextManager[None]:
        return transfers.page_locked(arrays) if self.card.has_events else nullcontext()

    def product_with_transfers(self, operands: Operands) -> Sampler:
        return transfers.product(self.card, operands)
