"""CPU features, in one spelling on every OS."""

from collections.abc import Collection

# Each feature, and the flags that show it in Linux's /proc/cpuinfo or macOS's hw.optional.
_FLAGS = {
    "sse4.2": ("sse4_2",),
    "avx": ("avx",),
    "avx2": ("avx2",),
    "fma": ("fma",),
    "f16c": ("f16c",),
    "avx512f": ("avx512f",),
    "avx512bw": ("avx512bw",),
    "avx512vnni": ("avx512_vnni",),
    "avx512bf16": ("avx512_bf16",),
    "avx512fp16": ("avx512_fp16",),
    "avxvnni": ("avx_vnni",),
    "amx": ("amx_tile",),
    "neon": ("asimd", "neon", "AdvSIMD", "arm.AdvSIMD"),
    "fp16": ("asimdhp", "neon_fp16", "arm.FEAT_FP16"),
    "dotprod": ("asimddp", "arm.FEAT_DotProd"),
    "i8mm": ("i8mm", "arm.FEAT_I8MM"),
    "bf16": ("bf16", "arm.FEAT_BF16"),
    "sve": ("sve",),
    "sve2": ("sve2",),
    "sme": ("sme", "arm.FEAT_SME"),
}
FEATURES = tuple(_FLAGS)
KEY_FEATURES = FEATURES[:20]  # Frozen: add new features at the end, outside a cpu's key.

# Linux's aarch64 flags by their bit in AT_HWCAP and AT_HWCAP2 (asm/hwcap.h).
_HWCAP = {1: "asimd", 10: "asimdhp", 20: "asimddp", 22: "sve"}
_HWCAP2 = {1: "sve2", 13: "i8mm", 14: "bf16", 23: "sme"}


def features_of(flags: Collection[str]) -> tuple[str, ...]:
    return tuple(name for name, spellings in _FLAGS.items() if set(spellings) & set(flags))


def flags_of_hwcaps(first: int, second: int) -> list[str]:
    words = ((first, _HWCAP), (second, _HWCAP2))
    return [flag for word, flags in words for bit, flag in flags.items() if word >> bit & 1]


def matrix_unit(cpu_name: str, features: Collection[str]) -> str | None:
    """Return the name of a CPU's matrix unit, if it has one. Apple's has no feature flag."""
    named = [feature.upper() for feature in ("amx", "sme") if feature in features]
    return named[0] if named else "Apple AMX" if cpu_name.startswith("Apple") else None
