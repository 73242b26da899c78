"""Dot products of a block of weights with a block of activations, in each target's best form."""

from dataclasses import dataclass

from benchfleet.kernels.vector.dtypes import BF16, F32, S8, S16, S32, U8
from benchfleet.kernels.vector.product import Product
from benchfleet.kernels.vector.target import Target
from benchfleet.kernels.vector.trace import target
from benchfleet.kernels.vector.vec import Vec, native, select


@dataclass(frozen=True)
class BlockDot:
    """The left operands are activations, within ±127 if they are bytes, and the right are weights.

    Unlike gemm's, these sums run over 32 values only, so x86 may keep them in 16 bits.
    """

    bits: int  # Of a weight: 4, 8, or 16 for bf16.
    product: Product
    bias: int = 0  # A stored weight is its value plus this, where the instruction needs no sign.

    @classmethod
    def choose(cls, target: Target, bits: int, *, several_tokens: bool) -> "BlockDot":
        if bits == 16:
            best = Product.choose(target, BF16, plain=not several_tokens)
            return cls(bits, best if best.operand == BF16 else Product(BF16, F32, depth=2))
        in_pairs = target.has("i8mm") and several_tokens
        product = Product(S8, S32, depth=8, rows=2) if in_pairs else Product(S8, S32, depth=4)
        return cls(bits, product, 8 if bits == 4 else 128 if target.has_vnni else 0)

    @property
    def _sums_in_16_bits(self) -> bool:
        """Whether it does. 16 products of 15 and 127 fit."""
        return self.bits == 4 and bool(target().x86_bits) and not target().has_vnni

    def operands(self, stored: Vec) -> list[Vec]:
        """The right operands in one stored register: of two steps if they are nibbles."""
        return [stored & 15, (stored.view(U8) >> 4).view(S8)] if self.bits == 4 else [stored]

    def begin(self, start: Vec) -> Vec:
        """The first partial sum of a dot product that starts from `start`."""
        return Vec.full(0, S16) if self._sums_in_16_bits else start

    def add(self, partial: Vec, left: Vec, right: Vec) -> Vec:
        if self.bits == 16 or target().has("dotprod"):
            return self.product.add(partial, left, right)
        if target().has_vnni:
            return native(f"x86.avx512.vpdpbusd.{target().x86_bits}", S32, partial, right, left)
        if self._sums_in_16_bits:
            return partial + _multiply_bytes(right, left)
        if target().x86_bits:  # The weight's sign moves to the activation, so nothing saturates.
            magnitude = select(right < 0, 0 - right, right)
            return partial + _add_pairs(_multiply_bytes(magnitude, _times_sign(left, right)))
        products = left.cast(S16) * right.cast(S16)
        return partial + _add_neighbours(_add_neighbours(products).cast(S32))

    def finish(self, partial: Vec, start: Vec) -> Vec:
        """The dot products, in f32."""
        return (_add_pairs(partial) + start if self._sums_in_16_bits else partial).cast(F32)


def _add_neighbours(x: Vec) -> Vec:
    return x.shuffle(range(0, x.lanes, 2)) + x.shuffle(range(1, x.lanes, 2))


def _add_pairs(x: Vec) -> Vec:
    """Add neighbouring s16 into s32, on x86."""
    return Product(S16, S32, depth=2).add(Vec.full(0, S32), x, x.like(1))


def _multiply_bytes(unsigned: Vec, signed: Vec) -> Vec:
    """Multiply bytes, and add neighbouring products into s16, on x86."""
    names = {128: "ssse3.pmadd.ub.sw.128", 256: "avx2.pmadd.ub.sw", 512: "avx512.pmaddubs.w.512"}
    return native(f"x86.{names[target().x86_bits]}", S16, unsigned, signed)


def _times_sign(x: Vec, of: Vec) -> Vec:
    """x, negated where `of` is negative, and x or 0 where that is 0. It is for bytes on x86."""
    name = {128: "x86.ssse3.psign.b.128", 256: "x86.avx2.psign.b"}.get(target().x86_bits)
    return native(name, S8, x, of) if name else select(of < 0, 0 - x, x)
