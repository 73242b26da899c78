"""Units, as people and tools spell them: which convert into each other, and which way is better."""

import re
from functools import lru_cache
from unicodedata import normalize

from benchfleet.agent.errors import BadInput
from benchfleet.agent.metrics import COUNTER, METRICS, UNKNOWN, Metric, metric_named

_SHORT_PREFIXES = {"p": -12, "n": -9, "u": -6, "μ": -6, "m": -3, "": 0}
_LONG_PREFIXES = {"pico": -12, "nano": -9, "micro": -6, "milli": -3, "": 0}
_SPELLINGS = ((_SHORT_PREFIXES, ("s", "sec", "secs")), (_LONG_PREFIXES, ("second", "seconds")))
_SECONDS = {
    prefix + name: 10.0**power
    for prefixes, names in _SPELLINGS
    for prefix, power in prefixes.items()
    for name in names
}
_SECONDS |= dict.fromkeys(("min", "mins", "minute", "minutes"), 60)
_SECONDS |= dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600)
_SECONDS |= dict.fromkeys(("day", "days"), 86400)

_PER = re.compile(r"/|(?:^|[\s_-])per[\s_-]", re.IGNORECASE)
_CALLS = {"op", "operation", "it", "iter", "iteration", "call"}
# Rates that are written as one word, each with its long form.
_RATE_WORDS = [
    (re.compile(word), long_form)
    for word, long_form in (
        (r"([kKMGT]?i?[bB])ps", r"\1/s"),  # The case of the b tells bits from bytes.
        (r"([mg])bps", r"\1bit/s"),
        (r"(?i)([kmgt]?i?bps)", r"\1/s"),  # In MBPS it does not, so that converts into nothing.
        (r"(?i)([kmgtp]?(?:fl|i)?op)s", r"\1/s"),
        (r"(?i)([kmg]?)fps", r"\1frame/s"),
        (r"(?i)([kmg]?)rps", r"\1request/s"),
        (r"(?i)([kmg]?)qps", r"\1query/s"),
        (r"(?i)([kmg]?(?:tps|pps)|mips)", r"\1/s"),
    )
]
_HERTZ = re.compile(r"[kmg]?hz", re.IGNORECASE)

_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5}
_POWERS |= {"kilo": 1, "mega": 2, "giga": 3, "tera": 4}
_PREFIX = f"(?P<prefix>(?i:{'|'.join(_POWERS)}))(?P<binary>(?<=[kKMGTP])i)?"
# What can be counted in thousands and millions: its spelling, its kind, and its size in that kind.
_COUNTED = [
    (re.compile(f"{_PREFIX} ?(?:{spelling})"), kind, size)
    for spelling, kind, size in (
        ("B|(?i:bytes?)", "B", 1),
        ("(?i:bits?)", "B", 1 / 8),
        ("(?i:flops?)", "flop", 1),
        ("(?i:ops?|operations?)", "op", 1),
        ("(?i:iops?)", "iop", 1),
        ("(?i:iters?|iterations?)", "iteration", 1),
        ("(?i:elems?|elements?)", "element", 1),
        ("(?i:reqs?|requests?)", "request", 1),
        ("(?i:query|queries)", "query", 1),
        ("(?i:frames?)", "frame", 1),
        ("(?i:toks?|tokens?)", "token", 1),
        ("(?i:cycles?)", "cycle", 1),
        ("(?i:hz)", "Hz", 1),
    )
]
# In a rate, Mb is a megabit. Alone, it is as often a careless megabyte, and converts into nothing.
_BITS_IN_A_RATE = re.compile(r"([kKMGT]?i?)b")
_PHYSICAL = re.compile(r"([nuμmkMG]?)(J|Wh|W|V|A|Hz)")  # Milli and mega differ only in case.
_PHYSICAL_POWERS = {"n": -9, "u": -6, "μ": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9}

# What is spent to get work done, so that more work for each is better.
_EFFORT = re.compile(r"cycles?|ticks?|[nuμmk]?(j|wh?)|joules?|watts?")
# What else there had better be less of.
_COST = re.compile(
    r"([kmgt]i?|kilo|mega|giga|tera)?(b|bytes?)|allocs?|allocations?|instructions?|instrs?|cpb"
)
_MISHAP = re.compile(r"errors?|failures?|faults?|miss(es)?|timeouts?")


@lru_cache(maxsize=64)
def seconds_in(unit: str) -> float | None:
    """Return the seconds in a unit of time, or of time per call; None for any other."""
    amount, per = _split(unit)
    is_plain = not per or per.casefold() in _CALLS
    return _SECONDS.get(amount.casefold()) if is_plain else None


@lru_cache(maxsize=256)
def is_rate(unit: str) -> bool:
    amount, per = _split(unit)
    return per.casefold() in _SECONDS if per else bool(_HERTZ.fullmatch(amount))


@lru_cache(maxsize=256)
def direction_of(unit: str) -> str:
    """Return "lower" for a time, a size or another cost, "higher" for a rate, and else UNKNOWN."""
    amount, per = _split(unit)
    # The last word says what is counted, as in Go's "peak-RSS-bytes".
    word = re.split(r"[\s_-]", amount.partition(" (")[0])[-1]
    is_time = word in _SECONDS or (not per and word.casefold() in _SECONDS)  # H/s counts hashes.
    word = word.casefold()
    if _MISHAP.fullmatch(word):
        return "lower"
    if is_rate(unit) or _EFFORT.fullmatch(per.casefold()):
        # One cost for another can be either: ns/day is a simulation's speed, and ms/s a pause.
        return UNKNOWN if is_time or _EFFORT.fullmatch(word) else "higher"
    return "lower" if is_time or _EFFORT.fullmatch(word) or _COST.fullmatch(word) else UNKNOWN


@lru_cache(maxsize=256)
def metric_for(unit: str, better: str, name: str | None = None) -> tuple[Metric, float]:
    """Return the metric of a file's result, and the factor into its unit.

    Times become seconds, and memory bytes. `better` is what the file says, and may be empty.
    The direction is then that of the unit, or of benchfleet's metric of this name.
    """
    direction = better.lower().removesuffix(" is better") or UNKNOWN
    if direction not in ("lower", "higher", UNKNOWN):
        raise BadInput(f'better is "{better}": use lower or higher')
    known = METRICS.get(Metric(name or "", unit).short_name)
    into_known = conversion(unit, known.unit) if known else None
    if direction == UNKNOWN:
        direction = known.better if known and into_known else direction_of(unit)
    if scale := seconds_in(unit):
        return metric_named(name or "time", "s", direction), scale
    if known and into_known and known.name == name:
        return metric_named(known.name, known.unit, direction), into_known
    fitting = "throughput" if is_rate(unit) else "size" if conversion(unit, "B") else "value"
    return metric_named(name or fitting, unit, direction), 1


def measure_named(name: str, unit: str, better: str = "") -> tuple[Metric, float]:
    """Return the metric of a figure that a file names, beside others of the same benchmark."""
    return metric_for(unit, better, f"{name}, {COUNTER}")


def as_first(metric: Metric) -> Metric:
    """Return a metric under the name that it has where it is the first of its case."""
    return metric_for(metric.unit, metric.better)[0]


@lru_cache(maxsize=256)
def conversion(unit: str, into: str) -> float | None:
    """Return the factor from one unit to another that measures the same, as GB/s to MB/s."""
    (kind, size), (other_kind, other_size) = _measure(unit), _measure(into)
    return size / other_size if kind == other_kind else None


def _split(unit: str) -> tuple[str, str]:
    """Return what a unit counts, and per what: ("MB", "s") for MB/s or MBps, ("J", "") for J."""
    unit = normalize("NFKC", unit).strip().rstrip(".")
    for word, long_form in _RATE_WORDS:
        if found := word.fullmatch(unit):
            unit = found.expand(long_form)
    *amount, last = (part.strip() for part in _PER.split(unit))
    return ("/".join(amount), last) if amount and last else (unit, "")


def _measure(unit: str) -> tuple[str, float]:
    """Return the kind of thing that a unit measures, and its size among the units of that kind."""
    if seconds := seconds_in(unit):
        return "s", seconds
    amount, per = _split(unit)
    if is_rate(unit) and (bits := _BITS_IN_A_RATE.fullmatch(amount)):
        amount = f"{bits[1]}bit"
    kind, size = _simple_measure(amount)
    if not per:
        return kind, size
    per_kind, per_size = _simple_measure(per.casefold() if is_rate(unit) else per)
    return f"{kind}/{per_kind}", size / per_size


def _simple_measure(word: str) -> tuple[str, float]:
    if word in _SECONDS:
        return "s", _SECONDS[word]
    if physical := _PHYSICAL.fullmatch(word):
        return physical[2], 10.0 ** _PHYSICAL_POWERS[physical[1]]
    for spelling, kind, size in _COUNTED:
        if found := spelling.fullmatch(word):
            step = 1024.0 if found["binary"] else 1000.0
            return kind, size * step ** _POWERS[found["prefix"].lower()]
    return f"{word.casefold()} as it is spelled", 1.0
