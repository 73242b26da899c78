"""Every built-in case, and the choice of some by name, pattern or profile."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from benchfleet.kernels.bandwidth.cases import SUITE as BANDWIDTH
from benchfleet.kernels.case import BadCase, Case, Settings, Threads, parse_bytes, parse_shape
from benchfleet.kernels.gpu.names import CPU, EVERY, gpu_names, sets_of
from benchfleet.kernels.gpu.tensor_cases import SUITE as TENSOR
from benchfleet.kernels.matmul.cases import SUITE as MATMUL
from benchfleet.kernels.quantize.cases import SUITE as QUANTIZE
from benchfleet.kernels.suite import Cost
from benchfleet.kernels.unary.cases import SUITE as UNARY

SUITES = {suite.name: suite for suite in (BANDWIDTH, UNARY, QUANTIZE, MATMUL, TENSOR)}


@cache
def _families(on_device: bool) -> dict[str, Case]:
    """A listed case for each name that lacks only its size."""
    listed = _listed(on_device).values()
    return {"/".join(filter(None, (it.suite, it.op, it.dtype))): it for it in listed}


@lru_cache(maxsize=1 << 14)
def parse(name: str) -> Case:
    """The case of that name. Its size need not be a listed one."""
    stem, settings = _split_settings(name)
    family, _, size = stem.rpartition("/")
    families = _families(settings.device != CPU)
    if stem in families and not families[stem].shape:
        case = families[stem]
    elif family in families and families[family].shape:
        listed = families[family]
        case = replace(listed, shape=parse_shape(size) if listed.dtype else (parse_bytes(size),))
        if len(case.shape) != len(listed.shape):
            raise BadCase(f'"{size}" is not a size of {family}, which takes one like {listed.size}')
        SUITES[case.suite].check_shape(case)
    else:
        raise BadCase(f'no case matches "{name}" ({_hint(stem, settings.device != CPU)})')
    case = replace(case, settings=settings)
    if settings.memory == "remote" and case.suite != BANDWIDTH.name:
        raise BadCase(f'"{name}": only bandwidth cases take memory=remote')
    if case.on_device and (
        settings != Settings(device=settings.device) or settings.device == EVERY
    ):
        raise BadCase(f'"{name}": a case on a device names that device, and has no other setting')
    if "+" in settings.device and case.op != "batched":
        raise BadCase(f'"{name}": only matmul/batched runs on several devices')
    return case


def _hint(stem: str, on_device: bool) -> str:
    if any(matches(stem, it) or matches(it, stem) for it in _families(not on_device)):
        return "it runs only on the CPU" if on_device else "it runs only on a GPU: add /device=gpu"
    close = get_close_matches(stem, [*SUITES, *_families(on_device)], n=1)
    return "".join(f"did you mean {it}? " for it in close) + "see: benchfleet cases"


def names() -> list[str]:
    """Of the listed cases, without settings."""
    return [*_listed(False), *_listed(True)]


def cost(case: Case, threads: int) -> Cost:
    if not case.on_device:
        return SUITES[case.suite].cost(case, threads)
    own = SUITES[case.suite].cost(case, 1)
    return replace(own, memory=own.memory + 2 * own.footprint)  # A device's may be the host's.


def matches(pattern: str, name: str) -> bool:
    """A pattern is a name, a prefix of whole segments, or a glob; then any of our settings."""
    prefix = pattern.rstrip("/") + "/"
    if name == pattern or name.startswith(prefix) or fnmatchcase(name, pattern):
        return True
    stem, _, last = pattern.rpartition("/")
    if "=" not in last or last.partition("=")[0] not in vars(Settings()):
        return False
    wanted = f"/{last}/".replace(f"/device={EVERY}/", "/device=")
    return wanted in f"{name}/" and (not stem or matches(stem, name))


def select(
    patterns: Sequence[str],
    cores: int,
    threads: Sequence[Threads] = (),
    isa: str | None = None,
    gpus: int = 0,
) -> list[Case]:
    """The cases that patterns ask for, on a machine with so many cores and GPUs.

    A full name means that case alone. A prefix or glob takes in the suite's thread counts.
    Settings at the end of a pattern apply to all that the rest matches; `threads` and `isa`
    apply on the CPU, where a pattern does not say.
    """
    chosen: list[Case] = []
    for pattern in patterns:
        stem, settings = _split_settings(pattern)
        if settings.device != CPU:
            chosen += _on_devices(stem, settings, gpus)
            continue
        listed = [case for name, case in _listed(False).items() if matches(stem, name)]
        named = not listed or stem in _listed(False)
        for case in listed or [parse(stem)]:
            counts = threads or ([1] if named else SUITES[case.suite].threads(cores))
            for count in [settings.threads] if "/threads=" in pattern else counts:
                wanted = replace(settings, threads=count, isa=settings.isa or isa)
                chosen.append(parse(str(replace(case, settings=wanted))))
    return list(dict.fromkeys(chosen))


def _on_devices(stem: str, settings: Settings, gpus: int) -> list[Case]:
    """`all` is each GPU; for the batched product, each set of devices."""
    listed = [case for name, case in _listed(True).items() if matches(stem or "*", name)]
    if "+" in settings.device:
        listed = [case for case in listed if case.op == "batched"] or listed
    chosen = []
    for case in listed or [parse(f"{stem}/device={settings.device.replace(EVERY, 'gpu')}")]:
        every = sets_of(gpus) if case.op == "batched" else gpu_names(gpus)
        for device in every if settings.device == EVERY else [settings.device]:
            chosen.append(parse(str(replace(case, settings=replace(settings, device=device)))))
    return chosen


def profile_patterns(profile: str, gpus: int = 0) -> list[str]:
    if profile == "full":
        return [*(it.name for it in SUITES.values() if it.cases), *[f"device={EVERY}"] * bool(gpus)]
    on_gpus = [f"{name}/device={EVERY}" for it in SUITES.values() for name in it.quick_on_gpu]
    return [*(name for suite in SUITES.values() for name in suite.quick), *on_gpus * bool(gpus)]


@cache
def _listed(on_device: bool) -> dict[str, Case]:
    lists = (suite.on_gpu if on_device else suite.cases for suite in SUITES.values())
    return {str(case): case for cases in lists for case in cases}


def _split_settings(name: str) -> tuple[str, Settings]:
    stem, settings = [], Settings()
    for segment in name.rstrip("/").split("/"):
        key, is_setting, text = segment.partition("=")
        if is_setting:
            settings = settings.with_text(key, text)
        else:
            stem.append(segment)
    return "/".join(stem), settings
