"""Instruction-set levels, and the target that a process compiles for."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace

from benchfleet.kernels.vector.dtypes import DType

_VARIABLE = "BENCHFLEET_TARGET"
_LLVM_SPELLING = {"fp16": "fullfp16", "amx": "amx-tile,+amx-int8,+amx-bf16"}
_AVX2 = ("sse4.2", "avx", "avx2", "fma", "f16c")
_AVX512, _AVX512_EXTRAS = (*_AVX2, "avx512f", "avx512bw"), ("avx512vnni", "avx512bf16")
_NEON_DOT = ("neon", "dotprod", "fp16")


@dataclass(frozen=True)
class Level:
    name: str
    arch: str
    llvm_cpu: str  # A generic model, so that all machines of a level run the same code.
    vector_bytes: int  # 0: one element at a time.
    registers: int
    needs: tuple[str, ...]
    optional: tuple[str, ...] = ()  # Used where the CPU has them.


# Within an architecture, worst first.
LEVELS = (
    Level("scalar", "x86_64", "x86-64-v2", 0, 16, ("sse4.2",)),
    Level("sse4.2", "x86_64", "x86-64-v2", 16, 16, ("sse4.2",)),
    Level("avx2", "x86_64", "x86-64-v3", 32, 16, _AVX2, ("avxvnni",)),
    Level("avx512", "x86_64", "x86-64-v4", 64, 32, _AVX512, _AVX512_EXTRAS),
    Level("amx", "x86_64", "x86-64-v4", 64, 32, (*_AVX512, "amx"), _AVX512_EXTRAS),
    Level("scalar", "aarch64", "generic", 0, 32, ("neon",)),
    Level("neon", "aarch64", "generic", 16, 32, ("neon",)),
    Level("neon-dot", "aarch64", "generic", 16, 32, _NEON_DOT),
    Level("neon-i8mm", "aarch64", "generic", 16, 32, (*_NEON_DOT, "i8mm"), ("bf16",)),
    # Only targets have these.
    Level("scalar", "arm", "generic", 0, 16, ()),
    Level("neon", "arm", "generic", 16, 16, ("neon",)),
    Level("scalar", "riscv64", "generic-rv64", 0, 32, ()),
)
# What all of an architecture's levels use. Without "-neon", LLVM assumes it for armv7.
_LLVM_BASE = {"arm": "-neon,+vfp3d16", "riscv64": "+m,+a,+f,+d,+c"}
LEVEL_NAMES = tuple(dict.fromkeys(level.name for level in LEVELS))
ALL_LEVELS, BEST_LEVEL = "all", "best"  # In a list of levels.
# What a level can do without, as in avx2-novnni, and parts of the names of the features that go.
DROPPABLE = {
    **{word: (word,) for word in ("vnni", "bf16", "fp16", "ifma", "vbmi", "gfni", "sha", "aes")},
    "vaes": ("vaes", "vpclmulqdq"),
    "sve": ("sve", "sme"),  # A program may take SME to imply parts of SVE.
    "sme": ("sme",),
}
_ONLY_X86, _ONLY_ARM = ("vnni", "ifma", "vbmi", "gfni", "vaes"), ("sve", "sme")


def split_level(name: str) -> tuple[str, list[str]]:
    """Return the level in a name such as avx2-novnni, and what it drops. Raise ValueError."""
    base, *dropped = name.split("-no")
    if base not in LEVEL_NAMES:
        raise ValueError(f'unknown isa "{name}": use {", ".join(LEVEL_NAMES)}')
    of_the_other = _ONLY_X86 if base.startswith("neon") else _ONLY_ARM
    words = [word for word in DROPPABLE if word not in of_the_other]
    if unknown := [word for word in dropped if word not in words]:
        choices = ", ".join(f"-no{word}" for word in words)
        raise ValueError(f'{base} cannot drop "{unknown[0]}": use {choices}')
    return base, sorted(set(dropped))


def level_name(text: str) -> str:
    """Return the one spelling of a level's name. Raise ValueError."""
    base, dropped = split_level(text.strip().lower())
    return "-no".join([base, *dropped])


def levels_of(arch: str | None, features: Collection[str]) -> list[Level]:
    """Those that a cpu can run, the best last."""
    return [level for level in LEVELS if level.arch == arch and set(level.needs) <= set(features)]


class Unsupported(Exception):
    """This machine cannot run a case. The case is skipped, with the message as its reason."""

    status = "skipped"


@dataclass(frozen=True)
class Target:
    """A level, with those of its optional features that the CPU has."""

    level: Level
    extras: tuple[str, ...] = ()

    @classmethod
    def choose(cls, arch: str, features: Collection[str], name: str | None = None) -> "Target":
        """The named level, or the best that a CPU with these features can run."""
        name, dropped = split_level(name) if name else (None, [])
        parts = [part for word in dropped for part in DROPPABLE[word]]
        features = [feature for feature in features if not any(part in feature for part in parts)]
        levels = [level for level in LEVELS if level.arch == arch and name in (None, level.name)]
        if not levels:
            raise Unsupported(f"{arch} has no level {name}" if name else f"no kernels for {arch}")
        for level in reversed(levels):
            missing = [feature for feature in level.needs if feature not in features]
            if not missing:
                return cls(
                    level, tuple(feature for feature in level.optional if feature in features)
                )
        raise Unsupported(f"this CPU lacks {', '.join(missing)}")

    @classmethod
    def of_process(cls) -> "Target":
        """The target whose `environment` this process was started with."""
        if _VARIABLE not in os.environ:
            raise RuntimeError("apply Target.environment() to os.environ before importing Numba")
        arch, name, *extras = os.environ[_VARIABLE].split("+")
        level = next(level for level in LEVELS if (level.arch, level.name) == (arch, name))
        return cls(level, tuple(extras))

    def __str__(self) -> str:
        return "+".join((self.level.arch, self.level.name, *self.extras))

    def halved(self) -> "Target":
        return replace(self, level=replace(self.level, vector_bytes=self.level.vector_bytes // 2))

    def lanes(self, dtype: DType) -> int:
        """How many elements fill one register."""
        return max(1, self.level.vector_bytes // dtype.size)

    def has(self, feature: str) -> bool:
        return feature in self.level.needs or feature in self.extras

    @property
    def has_vnni(self) -> bool:
        return self.has("avx512vnni") or self.has("avxvnni")

    @property
    def x86_bits(self) -> int:
        """The width of x86 vector registers; 0 on ARM and at the scalar level."""
        return 8 * self.level.vector_bytes if self.level.arch == "x86_64" else 0

    @property
    def neon(self) -> bool:
        return self.level.arch == "aarch64" and self.level.vector_bytes > 0

    @property
    def llvm_features(self) -> str:
        features = self.level.needs + self.extras
        named = (f"+{_LLVM_SPELLING.get(feature, feature)}" for feature in features)
        return ",".join(filter(None, [_LLVM_BASE.get(self.level.arch), *named]))

    def environment(self) -> dict[str, str]:
        """Variables that make a process compile for this target. Numba reads them on import."""
        return {
            _VARIABLE: str(self),
            "NUMBA_CPU_NAME": self.level.llvm_cpu,
            "NUMBA_CPU_FEATURES": self.llvm_features,
        }
