"""Lists the built-in cases, and selects among them by name, pattern or profile."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from benchfleet.kernels.bandwidth.cases import SUITE as BANDWIDTH
from benchfleet.kernels.case import BadCase, Case, Settings, Threads, parse_bytes, parse_shape
from benchfleet.kernels.gpu.names import (
    ALL_DEVICES,
    CPU,
    INTEGRATED,
    ROTATED_BYTES,
    TRITON,
    WGPU,
    device_sets,
    gpu_names,
)
from benchfleet.kernels.matmul.cases import LIBRARIES, QUICK_GPU_LIBRARY
from benchfleet.kernels.matmul.cases import SUITE as MATMUL
from benchfleet.kernels.quantize.cases import SUITE as QUANTIZE
from benchfleet.kernels.suite import Cost
from benchfleet.kernels.tensor.cases import SUITE as TENSOR
from benchfleet.kernels.unary.cases import SUITE as UNARY

SUITES = {suite.name: suite for suite in (BANDWIDTH, UNARY, QUANTIZE, MATMUL, TENSOR)}


@cache
def _families(runner: str) -> dict[str, Case]:
    """Map each name without its size, such as `unary/abs/f32`, to a listed case of that name."""
    listed = _listed(runner).values()
    return {"/".join(filter(None, (case.suite, case.op, case.dtype))): case for case in listed}


@lru_cache(maxsize=1 << 14)
def parse(name: str) -> Case:
    """Return the case with this name. Its size need not be a listed one."""
    stem, settings = _split_settings(name)
    family, _, size = stem.rpartition("/")
    if settings.backend and settings.device == CPU:
        raise BadCase(f'"{name}": a back end needs a device, as in /device=gpu/backend={TRITON}')
    families = _families(_runner(settings))
    if stem in families and not families[stem].shape:
        case = families[stem]
    elif family in families and families[family].shape:
        listed = families[family]
        case = replace(listed, shape=parse_shape(size) if listed.dtype else (parse_bytes(size),))
        if len(case.shape) != len(listed.shape):
            raise BadCase(f'"{size}" is not a size of {family}, which takes one like {listed.size}')
        SUITES[case.suite].check_shape(replace(case, settings=settings))
    else:
        raise BadCase(f'no case matches "{name}" ({_hint(stem, _runner(settings))})')
    case = replace(case, settings=settings)
    if settings.memory == "remote" and case.suite != BANDWIDTH.name:
        raise BadCase(f'"{name}": only bandwidth cases take memory=remote')
    plain = settings == Settings(device=settings.device, backend=settings.backend)
    if case.on_device and (not plain or settings.device == ALL_DEVICES):
        raise BadCase(f'"{name}": a GPU case has no other setting than its device and back end')
    if "+" in settings.device and case.op != "batched":
        raise BadCase(f'"{name}": only matmul/batched runs on several devices')
    return case


def _runner(settings: Settings) -> str:
    """Return what runs a case with these settings: the CPU, or a back end."""
    return CPU if settings.device == CPU else settings.backend or WGPU


def _hint(stem: str, runner: str) -> str:
    elsewhere = {
        WGPU: "it runs only on a GPU: add /device=gpu" if runner == CPU else "it takes no back end",
        TRITON: f"it needs the native back end: end it with /device=gpu/backend={TRITON}",
        CPU: "it runs only on the CPU",
    }
    for other in [other for other in elsewhere if other != runner]:
        if any(matches(stem, name) or matches(name, stem) for name in _families(other)):
            return elsewhere[other]
    close = suggestion(stem, [*_families(runner), *_listed(runner)])
    return f"{f'did you mean {close}? ' if close else ''}see: benchfleet cases"


def names() -> list[str]:
    """Return the names of the listed cases, without settings."""
    return list({**_listed(CPU), **_listed(WGPU), **_listed(TRITON)})


def cost(case: Case, threads: int) -> Cost:
    if not case.on_device:
        return SUITES[case.suite].cost(case, threads)
    host = SUITES[case.suite].cost(case, 1)  # A device's memory may be the host's, so count both.
    copies = ROTATED_BYTES[INTEGRATED] if host.footprint else 0
    return replace(host, memory=host.memory + 2 * host.footprint + copies)


def matches(pattern: str, name: str) -> bool:
    """Return whether `name` fits a name, a prefix of segments or a glob, then any settings.

    A pattern that takes in a case also takes in its other levels and variants.
    """
    prefix = pattern.rstrip("/") + "/"
    if name == pattern or name.startswith(prefix) or fnmatchcase(name, pattern):
        return True
    if "=" in name and fnmatchcase(without_setup(name), pattern):
        return True
    stem, _, last = pattern.rpartition("/")
    if "=" not in last or last.partition("=")[0] not in (*vars(Settings()), "variant"):
        return False
    wanted = f"/{last}/".replace(f"/device={ALL_DEVICES}/", "/device=")
    return wanted in f"{name}/" and (not stem or matches(stem, name))


def without_setup(name: str) -> str:
    """Return a case's name without its variant and its level."""
    return re.sub(r"/(variant|isa)=[^/]+", "", name)


def suggestion(pattern: str, cases: Collection[str]) -> str | None:
    """Return a pattern that takes in some of these cases, and is like one that takes in none."""
    if containing := {case for case in cases if fnmatchcase(case, f"*{pattern}*")}:
        return f"*{pattern.strip('*')}*" if len(containing) > 1 else containing.pop()
    # A user may mean a case, a group of cases, or either without the start of its name.
    meant: dict[str, str] = {}
    for case in sorted(cases, key=len, reverse=True):
        for end in re.finditer(r"[/(]|$", case):
            group = case[: end.start()]
            whole = f"{group}(*" if end[0] == "(" else group
            meant[re.split(r"[/.:]", group)[-1].lower()] = meant[group.lower()] = whole
    close = get_close_matches(pattern.lower().strip("*/"), meant, n=1, cutoff=0.7)
    return meant[close[0]] if close else None


def select(
    patterns: Sequence[str],
    cores: int,
    threads: Sequence[Threads] = (),
    isa: str | None = None,
    gpus: int = 0,
) -> list[Case]:
    """Return the cases that the patterns ask for, on a machine with this many cores and GPUs.

    A full name means that case alone. A prefix or glob takes in the suite's thread counts.
    Settings at the end of a pattern apply to all that the rest matches; `threads` and `isa`
    apply on the CPU, where a pattern does not say.
    """
    chosen: list[Case] = []
    for pattern in patterns:
        stem, settings = _split_settings(pattern)
        if "backend=" in pattern and "device=" not in pattern:
            settings = replace(settings, device=ALL_DEVICES)
        if settings.device != CPU:
            chosen += _on_devices(stem, settings, gpus)
            continue
        listed = [case for name, case in _listed(CPU).items() if matches(stem, name)]
        named = not listed or stem in _listed(CPU)
        for case in listed or [parse(stem)]:
            counts = threads or ([1] if named else SUITES[case.suite].threads(cores))
            for count in [settings.threads] if "/threads=" in pattern else counts:
                wanted = replace(settings, threads=count, isa=settings.isa or isa)
                chosen.append(parse(str(replace(case, settings=wanted))))
    return list(dict.fromkeys(chosen))


def _on_devices(stem: str, settings: Settings, gpus: int) -> list[Case]:
    """Return the matching device cases. `all` is each GPU, or for `batched` each set of devices."""
    known = _listed(_runner(settings))
    listed = [case for name, case in known.items() if matches(stem or "*", name)]
    if "+" in settings.device:
        listed = [case for case in listed if case.op == "batched"] or listed
    chosen, one = [], replace(settings, device=settings.device.replace(ALL_DEVICES, "gpu"))
    for case in listed or [parse(f"{stem}{one}")]:
        every = device_sets(gpus) if case.op == "batched" else gpu_names(gpus)
        for device in every if settings.device == ALL_DEVICES else [settings.device]:
            chosen.append(parse(str(replace(case, settings=replace(settings, device=device)))))
    return chosen


def profile_patterns(profile: str, gpus: int = 0, installed: Collection[str] = ()) -> list[str]:
    """Return a profile's patterns, for a node with so many GPUs and these Python packages."""
    every, native = f"device={ALL_DEVICES}", f"device={ALL_DEVICES}/backend={TRITON}"
    if profile == "full":
        on_cpu = [suite.name for suite in SUITES.values() if suite.cases]
        on_gpus, natively = [every], [native]
    else:
        on_cpu = [name for suite in SUITES.values() for name in suite.quick]
        on_gpus = [f"{name}/{every}" for suite in SUITES.values() for name in suite.quick_on_gpu]
        on_gpus += [f"{QUICK_GPU_LIBRARY}/{every}"] if "torch" in installed else []
        natively = [f"{name}/{native}" for suite in SUITES.values() for name in suite.quick_native]
    return on_cpu + on_gpus + (natively if TRITON in installed else []) if gpus else on_cpu


@cache
def _listed(runner: str) -> dict[str, Case]:
    cases: list[Case] = []
    for suite in SUITES.values():
        native = [case for case in (*suite.on_gpu, *suite.only_native) if case.op not in LIBRARIES]
        cases += {CPU: suite.cases, WGPU: suite.on_gpu, TRITON: native}[runner]
    return {str(case): case for case in cases}


def _split_settings(name: str) -> tuple[str, Settings]:
    stem, settings = [], Settings()
    for segment in name.rstrip("/").split("/"):
        key, is_setting, text = segment.partition("=")
        if is_setting:
            settings = settings.with_text(key, text)
        else:
            stem.append(segment)
    return "/".join(stem), settings
