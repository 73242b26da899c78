"""The variables by which some libraries can be kept to an instruction-set level.

A library ignores a name that it does not know, so nothing here shows that a level was set.
"""

from collections.abc import Collection, Mapping

from benchfleet.kernels.vector.target import split_level

# OpenBLAS goes by a CPU's model too, and falls back to its oldest kernel if that has no AVX.
_OPENBLAS = {"sse4.2": "Nehalem", "neon": "ARMV8", "neon-dot": "NEOVERSEN1"}
_BY_LEVEL = {
    "OPENBLAS_CORETYPE": _OPENBLAS | {"avx2": "Haswell", "avx512": "SkylakeX"},
    "MKL_ENABLE_INSTRUCTIONS": {"sse4.2": "SSE4_2", "avx2": "AVX2", "avx512": "AVX512_E3"},
    "ONEDNN_MAX_CPU_ISA": {"sse4.2": "SSE41", "avx2": "AVX2_VNNI", "avx512": "AVX512_CORE_FP16"},
    "ATEN_CPU_CAPABILITY": {"sse4.2": "default", "avx2": "avx2"},
}
# What NumPy calls the groups that need a feature: since version 2.4, and before it.
_NUMPY = {
    "avx512f": "X86_V4 AVX512_ICL AVX512_SPR AVX512F AVX512CD AVX512_KNL AVX512_KNM AVX512_SKX "
    "AVX512_CLX AVX512_CNL",
    "avx2": "X86_V3 AVX AVX2 F16C FMA3",
    "sve": "SVE",
    "dotprod": "ASIMDDP",
    "fp16": "ASIMDHP ASIMDFHM",
}
_GLIBC = ("avx", "avx2", "fma", "fma4", "bmi1", "bmi2", "lzcnt", "movbe")
_GLIBC_512 = ("avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl")
_GO = ("adx", "aes", "avx", "avx2", "bmi1", "bmi2", "fma", "sha", "avx512f", "avx512bw", "avx512vl")


def beside_hiding(level: str) -> dict[str, str]:
    """Return the variables that are needed even where the features are hidden."""
    core = _OPENBLAS.get(split_level(level)[0])
    return {"OPENBLAS_CORETYPE": core} if core else {}


def instead_of_hiding(
    level: str, hidden: Collection[str], given: Mapping[str, str]
) -> dict[str, str]:
    """Return the variables for a level. Those that hold several settings keep the `given` ones."""
    base, _ = split_level(level)
    variables = {name: values[base] for name, values in _BY_LEVEL.items() if base in values}
    glibc = [f"-{feature.upper()}" for feature in (*_GLIBC, *_GLIBC_512) if feature in hidden]
    glibc += ["-AVX_Fast_Unaligned_Load"] if "avx" in hidden else []
    lists = {
        ("NPY_DISABLE_CPU_FEATURES", " "): [_NUMPY[name] for name in _NUMPY if name in hidden],
        ("GODEBUG", ","): [f"cpu.{feature}=off" for feature in _GO if feature in hidden],
        ("GLIBC_TUNABLES", ":"): [f"glibc.cpu.hwcaps={','.join(glibc)}"] if glibc else [],
    }
    for (name, separator), settings in lists.items():
        if settings:
            variables[name] = separator.join(filter(None, [given.get(name), *settings]))
    return variables
