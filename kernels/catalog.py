"""Every built-in case, and the choice of some by name, pattern or profile."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from benchfleet.kernels.bandwidth.cases import SUITE as BANDWIDTH
from benchfleet.kernels.case import BadCase, Case, Settings, Threads, parse_bytes, parse_shape
from benchfleet.kernels.matmul.cases import SUITE as MATMUL
from benchfleet.kernels.quantize.cases import SUITE as QUANTIZE
from benchfleet.kernels.suite import Cost
from benchfleet.kernels.unary.cases import SUITE as UNARY

SUITES = {suite.name: suite for suite in (BANDWIDTH, UNARY, QUANTIZE, MATMUL)}


@cache
def _families() -> dict[str, Case]:
    """A listed case for each name that lacks only its size."""
    return {"/".join(filter(None, (it.suite, it.op, it.dtype))): it for it in _listed().values()}


@lru_cache(maxsize=1 << 14)
def parse(name: str) -> Case:
    """The case of that name. Its size need not be a listed one."""
    stem, settings = _split_settings(name)
    family, _, size = stem.rpartition("/")
    if stem in _families() and not _families()[stem].shape:
        case = _families()[stem]
    elif family in _families() and _families()[family].shape:
        listed = _families()[family]
        case = replace(listed, shape=parse_shape(size) if listed.dtype else (parse_bytes(size),))
        if len(case.shape) != len(listed.shape):
            raise BadCase(f'"{size}" is not a size of {family}, which takes one like {listed.size}')
        SUITES[case.suite].check_shape(case)
    else:
        close = get_close_matches(stem, [*SUITES, *_families()], n=1)
        hint = f"did you mean {close[0]}? " if close else ""
        raise BadCase(f'no case matches "{name}" ({hint}see: benchfleet cases)')
    case = replace(case, settings=settings)
    if settings.memory == "remote" and case.suite != BANDWIDTH.name:
        raise BadCase(f'"{name}": only bandwidth cases take memory=remote')
    return case


def cost(case: Case, threads: int) -> Cost:
    return SUITES[case.suite].cost(case, threads)


def matches(pattern: str, name: str) -> bool:
    """A pattern is a name, a prefix of whole segments, or a glob."""
    prefix = pattern.rstrip("/") + "/"
    return name == pattern or name.startswith(prefix) or fnmatchcase(name, pattern)


def select(
    patterns: Sequence[str], cores: int, threads: Sequence[Threads] = (), isa: str | None = None
) -> list[Case]:
    """The cases that patterns ask for, on a machine with so many cores.

    A full name means that case alone. A prefix or glob takes in the suite's thread counts.
    Settings at the end of a pattern apply to all that the rest matches; `threads` and `isa`
    apply where a pattern does not say.
    """
    chosen: list[Case] = []
    for pattern in patterns:
        stem, settings = _split_settings(pattern)
        listed = [case for name, case in _listed().items() if matches(stem, name)]
        named = not listed or stem in _listed()
        for case in listed or [parse(stem)]:
            counts = threads or ([1] if named else SUITES[case.suite].threads(cores))
            for count in [settings.threads] if "/threads=" in pattern else counts:
                wanted = replace(settings, threads=count, isa=settings.isa or isa)
                chosen.append(parse(str(replace(case, settings=wanted))))
    return list(dict.fromkeys(chosen))


def profile_patterns(profile: str) -> list[str]:
    if profile == "full":
        return list(SUITES)
    return [name for suite in SUITES.values() for name in suite.quick]


@cache
def _listed() -> dict[str, Case]:
    return {str(case): case for suite in SUITES.values() for case in suite.cases}


def _split_settings(name: str) -> tuple[str, Settings]:
    stem, settings = [], Settings()
    for segment in name.rstrip("/").split("/"):
        key, is_setting, text = segment.partition("=")
        if is_setting:
            settings = settings.with_text(key, text)
        else:
            stem.append(segment)
    return "/".join(stem), settings
