"""Conversions that round, saturate, or involve floats of under 32 bits."""

from collections.abc import Callable

from llvmlite import ir

from benchfleet.kernels.vector.arithmetic import at_least, at_most, clamp, round_even
from benchfleet.kernels.vector.dtypes import BF16, F16, F32, FP8, S8, S16, S32, U16, U32, DType
from benchfleet.kernels.vector.trace import I32, call, lanes_of, suffix, target, vector_type
from benchfleet.kernels.vector.vec import Vec, join, native, opaque, per_register, select


def widen(x: Vec, dtype: DType) -> Vec:
    """An exact conversion to a type that holds every value of x's."""
    if x.dtype == BF16 and dtype != BF16:
        return (x.view(U16).cast(U32) << 16).view(F32).cast(dtype)
    if x.dtype == FP8:
        return _fp8_to_single(x).cast(dtype)
    if x.dtype == F16 and dtype != F16 and not _converts_halves():
        return _half_to_single(x).cast(dtype)
    if x.dtype.kind != "f" and dtype.kind == "f":
        return x.cast(S32).cast(dtype)
    return x.cast(dtype)


def to_half(x: Vec) -> Vec:
    """f32 to f16, to nearest even."""
    return x.cast(F16) if _converts_halves() else _single_to_half(x)


def to_bfloat(x: Vec) -> Vec:
    """f32 to bf16, to nearest even. A denormal may become 0."""
    if target().has("avx512bf16") and x.lanes >= lanes_of(BF16):
        name = f"x86.avx512bf16.cvtne2ps2bf16.{target().x86_bits}"
        return join([native(name, BF16, *pair.split()[::-1]) for pair in x.split(lanes_of(BF16))])
    bits = x.view(U32)
    rounded = select(x.is_nan(), bits | 0x400000, bits + 0x7FFF + (bits >> 16 & 1))
    return (rounded >> 16).cast(U16).view(BF16)


def to_fp8(x: Vec) -> Vec:
    """f32 to fp8, to nearest even, saturating at ±448."""
    magnitude = at_most(abs(x), 448)
    exponent = at_least(magnitude.view(S32) & 0x7F800000, (127 - 6) << 23)
    # Adding 2²⁰ times the leading power of two rounds to the 4 bits that an fp8 keeps.
    carrier = exponent + (20 << 23)
    significand = (magnitude + carrier.view(F32)).view(S32) - carrier
    bits = select(x.is_nan(), carrier.like(0x7F), significand + (exponent >> 20) - (127 - 6 << 3))
    return saturate(bits | x.view(S32) >> 24 & -0x80, S8).view(FP8)


def on_halves(operation: Callable[[Vec], Vec], x: Vec) -> Vec:
    """Apply an operation to f16: in f16 where the target has that arithmetic, else in f32."""
    if target().has("fp16"):
        return operation(x)
    # Unless it is hidden, LLVM narrows a rounding back to f16, and does that lane by lane.
    return to_half(operation(per_register(opaque, widen(x, F32))))


def to_byte(x: Vec, dtype: DType, *, nearest: bool) -> Vec:
    """f32 to s8 or u8, saturating; rounded to nearest even, or toward zero."""
    if target().x86_bits and x.lanes >= lanes_of(F32):
        # x86 turns all that is out of range into −2³¹, which is right only for the negative.
        whole = per_register(lambda x: _x86_to_integer(x, nearest), at_most(x, dtype.highest))
    elif target().neon:
        name = f"llvm.fptosi.sat.{suffix(S32, x.lanes)}.{suffix(F32, x.lanes)}"
        rounded = round_even(x) if nearest else x
        whole = Vec(call(name, vector_type(S32, x.lanes), [rounded.ir]), S32)
    else:
        bounded = clamp(x, dtype.lowest, dtype.highest)
        return (round_even(bounded) if nearest else bounded).cast(S32).cast(dtype)
    return saturate(whole, dtype)


def to_integer(x: Vec) -> Vec:
    """f32 to s32, to nearest even, for values that s32 holds."""
    if target().x86_bits and x.lanes >= lanes_of(F32):
        return per_register(lambda x: _x86_to_integer(x, nearest=True), x)
    return round_even(x).cast(S32)


def saturate(x: Vec, dtype: DType) -> Vec:
    """s16 or s32 to s8 or u8, saturating."""
    if target().x86_bits and x.lanes >= lanes_of(dtype):
        return join([_x86_pack(piece, dtype) for piece in x.split(lanes_of(dtype))])
    if target().neon and x.dtype == S32:  # In two steps, LLVM finds sqxtn for each.
        x = clamp(x, S16.lowest, S16.highest).cast(S16)
    return clamp(x, dtype.lowest, dtype.highest).cast(dtype)


def _converts_halves() -> bool:
    return target().has("f16c") or target().has("neon")


def _x86_to_integer(x: Vec, nearest: bool) -> Vec:
    if target().x86_bits == 512:
        name = f"x86.avx512.mask.{'cvtps2dq' if nearest else 'cvttps2dq'}.512"
        return native(name, S32, x, Vec.full(0, S32), ir.IntType(16)(-1), I32(4))
    stem = "cvt" if nearest else "cvtt"
    wide = target().x86_bits == 256
    return native(f"x86.avx.{stem}.ps2dq.256" if wide else f"x86.sse2.{stem}ps2dq", S32, x)


def _x86_pack(x: Vec, dtype: DType) -> Vec:
    form = {128: "x86.sse2.{}.128", 256: "x86.avx2.{}", 512: "x86.avx512.{}.512"}[target().x86_bits]
    pieces = x.split()
    count = len(pieces)
    if x.dtype == S32:
        pieces = [native(form.format("packssdw"), S16, *pieces[at : at + 2]) for at in (0, 2)]
    packed = native(form.format("packsswb" if dtype.kind == "s" else "packuswb"), dtype, *pieces)
    # Packs work within each 128 bits, so the pieces come out interleaved.
    blocks = target().x86_bits // 128
    order = [block * count + piece for piece in range(count) for block in range(blocks)]
    return packed.view(DType("u", 128 // count)).shuffle(order).view(dtype)


def _fp8_to_single(x: Vec) -> Vec:
    """Move the bits to their places in an f16, whose exponent's bias is greater by 8."""
    bits = x.view(S8).cast(S16) << 7 & ~0x4000
    is_nan = (bits & 0x3F80).equals(0x3F80)
    return widen(select(is_nan, bits.like(0x7E00), bits).view(F16), F32) * 256


def _half_to_single(x: Vec) -> Vec:
    bits = x.view(U16).cast(S32)
    shifted = (bits & 0x7FFF) << 13
    normal = (shifted + (224 << 23)).view(F32) * 2.0**-112  # The top exponent becomes f32's.
    # A denormal half is m·2⁻²⁴. Integer conversion avoids f32 denormals, which are slow.
    denormal = (bits & 0x3FF).cast(F32) * 2.0**-24
    magnitude = select(shifted < 1 << 23, denormal, normal)
    return (magnitude.view(S32) | (bits & 0x8000) << 16).view(F32)


def _single_to_half(x: Vec) -> Vec:
    magnitude = at_most(abs(x), 65536)  # Which encodes as ∞.
    exponent = at_least(magnitude.view(S32) & 0x7F800000, (127 - 14) << 23)
    # Adding 2¹³ times the leading power of two rounds to the 11 bits that a half keeps.
    carrier = exponent + (13 << 23)
    significand = (magnitude + carrier.view(F32)).view(S32) - carrier
    bits = significand + ((exponent >> 13) - ((127 - 14) << 10))
    bits = select(x.is_nan(), bits.like(0x7E00), bits).view(U32) | x.view(U32) >> 16 & 0x8000
    return join([piece.cast(U16) for piece in bits.split()]).view(F16)
