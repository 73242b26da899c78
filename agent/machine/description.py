"""Reads a cpu from the text of Linux's /proc/cpuinfo or of macOS's `sysctl -a`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from benchfleet.agent.errors import BadInput
from benchfleet.agent.machine import arm_parts
from benchfleet.agent.machine.features import features_of
from benchfleet.agent.machine.model import CoreType, Cpu

Fields = Mapping[str, str]

_SIZE_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_FLAG_PREFIX = "hw.optional."
_MAX_LEVELS = 8  # How many of a Mac's performance levels are looked for.
_SYSCTL_LINE = re.compile(r"^[ \t]*((?:hw|machdep)\.[\w.]+)[ \t]*[:=](.*)$", re.MULTILINE)


def parse_description(text: str) -> Cpu:
    if blocks := processors(text):
        if blocks[0].get("isa", "").startswith("rv"):
            return _risc_v_cpu(blocks)
        is_arm = any("cpu part" in block for block in blocks)
        return _arm_cpu(blocks) if is_arm else _x86_cpu(blocks)
    if keys := {key: value.strip() for key, value in _SYSCTL_LINE.findall(text)}:
        return _apple_cpu(keys)
    raise BadInput('it has no "processor" line of /proc/cpuinfo, and no hw.* key of `sysctl -a`')


def parse_size(size: str | int) -> int:
    """Return the bytes in a number, or in text such as "32K", "256 KiB" or "1.5 MiB"."""
    match = re.match(r"\s*([0-9]{1,15}(?:\.[0-9]+)?)\s*([kmg]?)", str(size).lower())
    if not match:
        raise BadInput(f'"{size}" is not a size')
    return round(float(match[1]) * _SIZE_UNITS[match[2]])


def roles(ranks: Sequence[int]) -> list[str]:
    """Return the role of each core type of a chip, given ranks that rise with speed."""
    names = {min(ranks): "efficiency", max(ranks): "performance"}
    return [names.get(rank, "balanced") for rank in ranks]


def processors(text: str) -> list[dict[str, str]]:
    """Return /proc/cpuinfo's fields for each logical CPU, with their keys in lower case."""
    blocks: list[dict[str, str]] = []
    for line in text.splitlines():
        key, _, value = (part.strip() for part in line.partition(":"))
        if key.lower() == "processor" and value.isdecimal():
            blocks.append({})
        if blocks:
            blocks[-1].setdefault(key.lower(), value)
    return blocks


def arm_core_name(block: Fields) -> str:
    return arm_parts.core_name(*_arm_part(block))


def _arm_part(block: Fields) -> tuple[int, int]:
    return _number(block, "cpu implementer"), _number(block, "cpu part")


def _number(fields: Fields, key: str, default: int | None = None) -> int:
    if key not in fields and default is not None:
        return default
    text = fields.get(key, "")
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}|[0-9]{1,18}", text):
        raise BadInput(f'"{key}" is "{text}", not a number' if text else f'"{key}" is missing')
    return int(text, 16 if "x" in text.lower() else 10)


def _x86_cpu(blocks: Sequence[Fields]) -> Cpu:
    first = blocks[0]
    if "flags" not in first or "model name" not in first:
        raise BadInput('it has neither x86\'s "model name" and "flags" nor ARM\'s "CPU part"')
    name, flags = " ".join(first["model name"].split()), first["flags"].split()
    complete = len(blocks) >= _number(first, "siblings", 1)
    cores = {(cpu.get("physical id"), cpu.get("core id", cpu["processor"])) for cpu in blocks}
    model = "-".join(first.get(key, "") for key in ("vendor_id", "cpu family", "model"))
    core_type = CoreType(name, len(cores) if complete else None)
    logical = len(blocks) if complete else None
    features = features_of(flags)
    # The flag "lm" is the 64-bit mode. Every chip with SSE 4.2 or later has that too.
    arch = "x86_64" if "lm" in flags or features else "x86"
    return Cpu(arch, name, (core_type,), features, logical, model, flags=tuple(flags))


def _arm_cpu(blocks: Sequence[Fields]) -> Cpu:
    if not all("cpu part" in block for block in blocks):
        raise BadInput('it does not give each ARM core\'s "CPU part", as old kernels did not')
    counts = Counter(arm_core_name(block) for block in blocks)
    chip = arm_parts.apple_chip(*_arm_part(blocks[0]))
    name = f"Apple {chip}" if chip else " + ".join(sorted(counts, reverse=True))
    type_roles = roles([arm_parts.core_rank(core) for core in counts])
    types = tuple(map(CoreType, counts, counts.values(), type_roles))
    flags = tuple(blocks[0].get("features", "").split())
    # A 32-bit kernel says 7 at most, as in "7" or "5TEJ", even on a chip with a 64-bit mode.
    arch = "arm" if re.match("[1-7](?![0-9])", blocks[0].get("cpu architecture", "")) else "aarch64"
    return Cpu(arch, name, types, features_of(flags), len(blocks), flags=flags)


def _risc_v_cpu(blocks: Sequence[Fields]) -> Cpu:
    first = blocks[0]
    base, *extensions = first["isa"].split("_")
    name = first.get("uarch") or first.get("model name") or "RISC-V"
    model = "-".join(first.get(key, "") for key in ("mvendorid", "marchid"))
    types, flags = (CoreType(name, len(blocks)),), (*base[4:], *extensions)
    return Cpu(f"riscv{base[2:4]}", name, types, (), len(blocks), model, flags=flags)


def _apple_cpu(keys: Fields) -> Cpu:
    if keys.get("hw.optional.arm64") != "1":
        raise BadInput("hw.optional.arm64 is not 1: of Macs, only Apple Silicon is supported")
    name = keys.get("machdep.cpu.brand_string", "Apple processor")
    enabled = (key for key, value in keys.items() if value != "0")
    flags = tuple(key.removeprefix(_FLAG_PREFIX) for key in enabled if key.startswith(_FLAG_PREFIX))
    logical = _number(keys, "hw.logicalcpu", _number(keys, "machdep.cpu.thread_count", 0))
    types = _apple_levels(keys) or [
        CoreType(name, logical or None, caches=_apple_caches(keys, "hw."))
    ]
    return Cpu("aarch64", name, tuple(types), features_of(flags), logical or None, flags=flags)


def _apple_levels(keys: Fields) -> list[CoreType]:
    """Return a core type for each performance level, the fastest first.

    macOS cannot pin a thread. It can only keep one to the level named Efficiency, so all other
    levels, such as the Super and Performance levels of an M5 Pro, are measured together.
    """
    levels = [level for level in range(_MAX_LEVELS) if f"hw.perflevel{level}.physicalcpu" in keys]
    ranks = roles([-level for level in levels] or [0])
    types = []
    for level, rank in zip(levels, ranks, strict=False):
        prefix = f"hw.perflevel{level}."
        name = keys.get(f"{prefix}name", rank.title())  # Monterey gives the levels no names.
        role = "efficiency" if name == "Efficiency" and rank != "performance" else "performance"
        count, caches = _number(keys, f"{prefix}physicalcpu"), _apple_caches(keys, prefix)
        types.append(CoreType(name, count, role, caches, _number(keys, f"{prefix}cpusperl2", 1)))
    return types


def _apple_caches(keys: Fields, prefix: str) -> dict[str, int]:
    names = {level: f"{prefix}{level}cachesize" for level in ("l1d", "l2", "l3")}
    return {level: parse_size(keys[key]) for level, key in names.items() if key in keys}
