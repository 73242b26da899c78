"""One machine's kernels against its own limits, and against its twins."""

from collections import defaultdict
from collections.abc import Sequence

from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase
from benchfleet.kernels.gpu.names import CPU, SHARE_OF
from benchfleet.orchestrator.records import BUILT_IN, Latest
from benchfleet.orchestrator.reports.sheet import Row
from benchfleet.orchestrator.views.standings import Scope, left_out_note, standings

_MEMORY_BYTES = 32 << 20  # From here on, a bandwidth is taken for memory's.


def usual(rows: Sequence[Row]) -> list[Row]:
    """Built-in results on the CPU, with no setting but a thread count."""
    plain = {"core": "performance", "memory": "local"}
    return [
        row
        for row in rows
        if row["project"] == BUILT_IN and row["rates"] and "isa" not in row["params"]
        if plain.items() <= row["params"].items() and row["params"].get("device", CPU) == CPU
    ]


def roofline(rows: Sequence[Row], threads: int | str) -> tuple[list[Row], list[Row]]:
    """The f32 roofs, each as a slope and a peak; and the f32 products under them."""
    own = [row for row in usual(rows) if row["params"]["threads"] == threads]
    floats = [
        row
        for row in own
        if row["suite"] == "matmul" and row["params"]["dtype"] == "f32" and "flop/s" in row["rates"]
    ]
    peak = next((row["rates"]["flop/s"] for row in floats if row["params"]["op"] == "peak"), None)
    reads = {
        row["params"]["bytes"]: row["rates"]["bytes/s"]
        for row in own
        if row["params"]["op"] == "read" and "bytes/s" in row["rates"]
    }
    if not (peak and reads):
        return [], []
    slopes = {"cache": max(reads.values())}
    if max(reads) >= _MEMORY_BYTES:
        slopes["memory"] = reads[max(reads)]
    kernels = []
    for row in floats:
        try:
            cost = catalog.cost(catalog.parse(row["case"]), row["threads"] or 1)
        except BadCase:
            continue
        if cost.footprint:
            place = {
                "intensity": cost.work["flop/s"] / cost.footprint,
                "rate": row["rates"]["flop/s"],
            }
            kernels.append({"case": row["case"], "op": row["params"]["op"], **place})
    return [{"roof": name, "slope": it, "peak": peak} for name, it in slopes.items()], list(kernels)


def scaling(rows: Sequence[Row]) -> list[Row]:
    """For each operator, its largest case that ran on one thread and on more: the speed-ups."""
    rates: dict[str, dict[int, float]] = defaultdict(dict)
    largest: dict[tuple[str, str], Row] = {}
    counted = [row for row in usual(rows) if row["threads"]]  # An import may lack the count.
    units = {row["case"]: next(iter(row["rates"])) for row in counted if row["threads"] == 1}
    for row in counted:
        on_one_thread = row["case"].partition("/threads=")[0]
        if rate := row["rates"].get(units.get(on_one_thread)):
            rates[on_one_thread][row["threads"]] = rate
    for row in sorted(counted, key=lambda row: row["value"]):
        if len(rates.get(row["case"], ())) > 1:
            largest[row["suite"], row["params"]["op"]] = row
    shown = ("read", "triad", "sigmoid", "quantize", "gemm", "peak")
    chosen = [row for (_, op), row in largest.items() if op in shown] or list(largest.values())[:6]
    return [
        {"case": row["case"], "threads": threads, "speedup": rate / rates[row["case"]][1]}
        for row in chosen
        for threads, rate in sorted(rates[row["case"]].items())
    ]


def device_shares(rows: Sequence[Row]) -> list[Row]:
    """Each device's part of each batched product, the fastest set first."""
    shared = [row for row in rows if row["device"] and row["rates"] and row["counters"]]
    return [
        {
            "set": f"{row['params']['device']}, {row['case'].split('/')[3]}",
            "device": name.removeprefix(SHARE_OF),
            "share": share,
            "rate": row["rates"]["flop/s"] * share,
        }
        for row in sorted(shared, key=lambda it: -it["rates"]["flop/s"])
        for name, share in row["counters"].items()
    ]


def among_twins(found: Sequence[Latest], scope: Scope) -> tuple[list[Row], str]:
    """Return the scores of nodes that have one cpu, and a note on any that are left out."""
    by_work = standings([result for result in found if not result.device], scope)
    rows: list[Row] = [
        {"work": work, "scope": scope, "node": node, "value": score, "low": None, "high": None}
        for work, stands in by_work.items()
        for node, score in stands.scores.items()
    ]
    return rows, left_out_note(by_work)
