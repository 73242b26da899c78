"""Units, as people and tools spell them."""

import re
from functools import lru_cache
from unicodedata import normalize

from benchfleet.agent.errors import BadInput
from benchfleet.agent.metrics import METRICS, Metric, metric_named

_SHORT_PREFIXES = {"p": -12, "n": -9, "u": -6, "μ": -6, "m": -3, "": 0}
_LONG_PREFIXES = {"pico": -12, "nano": -9, "micro": -6, "milli": -3, "": 0}
_SPELLINGS = ((_SHORT_PREFIXES, ("s", "sec", "secs")), (_LONG_PREFIXES, ("second", "seconds")))
_SECONDS = {
    prefix + name: 10.0**power
    for prefixes, names in _SPELLINGS
    for prefix, power in prefixes.items()
    for name in names
}
_SECONDS |= {"min": 60, "minute": 60, "minutes": 60, "h": 3600, "hour": 3600, "hours": 3600}
_PER_CALL = re.compile(r"\s*(/|per )\s*(op|iter|iteration|call)$")
_PER_TIME = re.compile(r"(.*?)\s*(?:/|\bper )\s*(\w+)")
_RATES = {"hz", "khz", "mhz", "ghz", "fps", "qps", "rps", "tps", "iops", "ops", "mips"}
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def seconds_in(unit: str) -> float | None:
    """Return the seconds in a unit of time, or of time per call; None for any other."""
    return _SECONDS.get(_PER_CALL.sub("", normalize("NFKC", unit).strip(" .").casefold()))


@lru_cache(maxsize=256)
def is_rate(unit: str) -> bool:
    per = _PER_TIME.fullmatch(name := unit.strip().casefold())
    return bool(per and per[2] in _SECONDS) or name in _RATES or name.endswith(("flops", "bps"))


@lru_cache(maxsize=256)
def metric_for(unit: str, better: str, name: str | None = None) -> tuple[Metric, float]:
    """Return the metric of a file's result, and the factor into its unit.

    Times become seconds, and memory bytes. Unless `better` is given, only a rate is better higher.
    """
    usual = "higher" if is_rate(unit) else "lower"
    direction = better.lower().removesuffix(" is better") or usual
    if direction not in ("lower", "higher"):
        raise BadInput(f'better is "{better}": use lower or higher')
    if scale := seconds_in(unit):
        return metric_named(name or "time", "s", direction), scale
    if (known := METRICS.get(name or "")) and (scale := conversion(unit, known.unit)):
        return metric_named(known.name, known.unit, direction), scale
    fitting = "throughput" if is_rate(unit) else "size" if conversion(unit, "B") else "value"
    return metric_named(name or fitting, unit, direction), 1


@lru_cache(maxsize=256)
def conversion(unit: str, into: str) -> float | None:
    """Return the factor from one unit to another that measures the same, as GB/s to MB/s."""
    (kind, size), (other_kind, other_size) = _measure(unit), _measure(into)
    return size / other_size if kind == other_kind else None


def _measure(unit: str) -> tuple[str, float]:
    per = _PER_TIME.fullmatch(unit.strip())
    if per and (seconds := seconds_in(per[2])):
        kind, size = _measure(per[1])
        return f"{kind}/s", size / seconds
    if amount := re.fullmatch(r"([kKMGT]?)(i?)(B|(?i:bytes?|flops?|ops?))", unit.strip()):
        kind = amount[3].casefold().rstrip("s").replace("byte", "b")
        return f"{kind}s", (1024.0 if amount[2] else 1000.0) ** _POWERS[amount[1].lower()]
    if re.fullmatch(r"[mM](J|W|Wh|V|A|Hz)", unit.strip()):  # Milli and mega differ only in case.
        return unit.strip(), 1.0
    return unit.strip().casefold(), 1.0
