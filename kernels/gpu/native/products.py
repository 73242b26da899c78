"""A product's matrices on a card, their check, and the vendor's library as PyTorch calls it."""

from dataclasses import dataclass
from functools import partial

import torch

from benchfleet.kernels.buffers import chunks
from benchfleet.kernels.case import Case
from benchfleet.kernels.gpu.native.card import Card, Tensor
from benchfleet.kernels.harness import Sampler, require_within
from benchfleet.kernels.matmul.cases import dimensions
from benchfleet.kernels.vector.target import Unsupported

# For each type: that of A and B, that of C, the error allowed as a share of C's largest element,
# and the first NVIDIA compute capability that has it.
_TYPES = {
    "f32": (torch.float32, torch.float32, 1e-5, (0, 0)),
    "tf32": (torch.float32, torch.float32, 3e-3, (8, 0)),
    "f16": (torch.float16, torch.float16, 2**-10, (7, 0)),
    "bf16": (torch.bfloat16, torch.bfloat16, 2**-7, (8, 0)),
    "s8": (torch.int8, torch.int32, 0, (8, 0)),
    "fp8": (torch.float8_e4m3fn, torch.bfloat16, 2**-7, (8, 9)),
}
_CHECKED_ROWS = 1024  # At a time, so that the reference takes little memory.


@dataclass(frozen=True)
class Product:
    dtype: str
    a: Tensor
    b: Tensor
    c: Tensor

    @classmethod
    def of(cls, card: Card, case: Case) -> "Product":
        """Make random matrices: a card draws less power on plain ones, and so clocks higher."""
        (m, n, k), (source, result, _, first) = dimensions(case), _TYPES[str(case.dtype)]
        if card.capability and card.capability < first:
            raise Unsupported(f"{case.dtype} needs compute capability {first[0]}.{first[1]}")
        generator = torch.Generator(card.device).manual_seed(0)
        top = 127 if case.dtype == "s8" else 1

        def random(*shape: int) -> Tensor:
            values = torch.empty(shape, device=card.device)
            return values.uniform_(-top, top, generator=generator).to(source)

        # Tensor cores take B by columns, as a linear layer keeps its weights.
        b = random(k, n) if case.dtype == "f32" else random(n, k).T
        c = torch.empty(m, n, dtype=result, device=card.device)
        return cls(str(case.dtype), random(m, k), b, c)

    def check(self, sample: Sampler) -> None:
        """Run the sampler, and check C against the product in float64, which is exact for s8."""
        self.c.fill_(12345)  # A kernel must overwrite C, not add to it.
        sample(1)
        where = "cpu" if self.c.is_mps else self.c.device  # Apple's GPUs have no float64.
        b, errors, sizes = self.b.to(where).double(), [], []
        for rows in chunks(len(self.a), _CHECKED_ROWS):
            expected = self.a[rows].to(where).double() @ b
            sizes.append(expected.abs().max())
            errors.append((self.c[rows].to(where).double() - expected).abs().max())
        worst, largest = (torch.stack(values).max().item() for values in (errors, sizes))
        require_within(worst, _TYPES[self.dtype][2] * largest)


def by_library(card: Card, case: Case) -> Sampler:
    """Return a checked sampler of cuBLAS, hipBLAS or Metal Performance Shaders."""
    if case.dtype == "tf32" and not card.capability:
        raise Unsupported("only NVIDIA's cards have tf32")
    if case.dtype in ("s8", "fp8") and card.device.type == "mps":
        raise Unsupported(f"PyTorch has no {case.dtype} product on MPS")
    product = Product.of(card, case)
    torch.set_float32_matmul_precision("high" if case.dtype == "tf32" else "highest")
    settings = torch.backends.cuda.matmul  # Sums stay in f32, as in our kernels.
    settings.allow_fp16_reduced_precision_reduction = False
    settings.allow_bf16_reduced_precision_reduction = False
    multiply = torch._int_mm if case.dtype == "s8" else torch.mm
    if case.dtype == "fp8":
        one = torch.ones((), device=card.device)
        multiply = partial(torch._scaled_mm, scale_a=one, scale_b=one, out_dtype=product.c.dtype)
    copies = card.copies(product.a, product.b, product.c)
    sample = card.sampler(*(partial(multiply, a, b, out=c) for a, b, c in copies))
    product.check(sample)
    return sample
