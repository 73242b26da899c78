"""A gate's trials hold their verdicts, and its jobs their progress.

Until now a gate was judged whenever it was shown, by screening and confirming pairs. That judging
is repeated here for the last time. Readings that belong to no pair are kept under `unpaired`.
"""

import math
from collections.abc import Sequence
from fnmatch import fnmatchcase
from statistics import fmean, median
from typing import Any, NamedTuple

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

Json = dict[str, Any]

_RUNS = sa.table("runs", sa.column("id"), sa.column("request", sa.JSON))
_JOBS = sa.table("jobs", *map(sa.column, ("id", "run_id", "state", "reason")))
_TRIALS = sa.table(
    "trials", *map(sa.column, ("job_id", "case_name", "metric")), sa.column("pairs", sa.JSON)
)
_READINGS = ("first_call", "until_first_call", "real_time")
_NO_READINGS: Json = {f"{name}s": [] for name in _READINGS}  # As in version 0.1.0.
_KEPT = ("case", "base", "head", "metric", "note", "unreached", "seconds", "absent", "warning")
_FIRST_METRICS = ("time", "throughput", "size", "value")
_SETTINGS = ("threads", "isa", "core", "memory", "device", "backend")
_INTERRUPTED = "benchfleet was upgraded while this gate was measuring: start it again"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("progress", sa.JSON(none_as_null=True)))
    execute = op.get_bind().execute
    has_trials = _JOBS.c.id.in_(sa.select(_TRIALS.c.job_id))
    # Its pairs were not taken in twos of opposite order, so the sequential test cannot go on.
    half_done = _JOBS.update().where(has_trials, _JOBS.c.state.in_(("queued", "running")))
    execute(half_done.values(state="failed", reason=_INTERRUPTED))
    for job, run in execute(sa.select(_JOBS.c.id, _JOBS.c.run_id).where(has_trials)).all():
        request = execute(sa.select(_RUNS.c.request).filter_by(id=run)).scalar_one()
        nodes = len(execute(sa.select(_JOBS.c.id).filter_by(run_id=run)).all())
        old = execute(sa.select(_TRIALS.c.pairs).filter_by(job_id=job)).scalars().all()
        gate = request.get("gate") if isinstance(request, dict) else None
        rows = [
            {"job_id": job, "case_name": trial["case"], "metric": trial["metric"]["name"]}
            | {"pairs": trial}
            for trial in convert(old, gate or {}, nodes)
        ]
        execute(_TRIALS.delete().filter_by(job_id=job))
        execute(_TRIALS.insert(), rows)


def convert(stored: Sequence[Json], gate: Json, nodes: int) -> list[Json]:
    """Return one job's trials in their new shape. A watched mean joins the trial of its case."""
    every = [_NO_READINGS | trial for trial in stored]
    means = {trial["case"]: trial for trial in every if trial.get("watched")}
    trials = [trial for trial in every if not trial.get("watched")]
    compared = sum(bool(old["base"] and old["head"] and not old["failure"]) for old in trials)
    tests = max(1, compared) * nodes * gate.get("shard", (1, 1))[1]
    converted = []
    for old in trials:
        mean = means.get(old["case"]) if old["metric"]["name"] in _FIRST_METRICS else None
        row, failure = _judge(old, gate), old["failure"]
        passes = row["verdict"] in ("unchanged", "improved", "inconclusive")
        if mean and passes and min(old["base_values"], default=1) <= 0.05:
            row = _with_mean(row, mean, _judge(mean, gate))
            failure = mean["failure"] if row["verdict"] == "broken" else failure
        new = {name: old[name] for name in _KEPT if name in old} | _pairs(old, mean)
        new |= {"tests": tests, "watch_mean": bool(mean), "has_run": bool(old["head_values"])}
        converted.append(new | {"failure": failure, "verdict": row, "decided": True})
    return converted


def _pairs(old: Json, mean: Json | None) -> Json:
    def values(trial: Json) -> list[Any]:
        return list(zip(trial["base_values"], trial["head_values"], strict=False))

    ratios = [*old["screening"], *old["confirming"]]
    count = len(ratios) if ratios[1:] else 0  # The sequential test takes at least two.
    pairs: list[Json] = [{"ratio": ratio} for ratio in ratios[:count]]
    unpaired = {name: old[name][count:] for name in ("base_values", "head_values")}
    unpaired["ratios"] = ratios[count:]
    readings = {name: old[f"{name}s"] for name in _READINGS}
    readings |= {"values": values(old)[:count], "mean": values(mean) if mean else []}
    for name, found in readings.items():
        # First calls began anew when a case got processes of its own, so they are the last pairs'.
        start = max(0, count - len(found)) if name in _READINGS else 0
        for pair, reading in zip(pairs[start:], found, strict=False):
            pair[name] = reading
        unpaired[name] = found[count:]
    for pair in pairs:
        pair["isolated"] = bool(old.get("alone") and "first_call" in pair)
    return {"pairs": pairs, "unpaired": {name: rest for name, rest in unpaired.items() if rest}}


def _judge(trial: Json, gate: Json) -> Json:
    base, head, metric, failure = (trial[name] for name in ("base", "head", "metric", "failure"))
    row = {"case": trial["case"], "suite": (head or base or {}).get("suite", ""), "metric": metric}
    if trial.get("absent"):
        reason = f"no case that was measured reports {_short_name(metric)}"
        return row | {"verdict": "unmeasured", "reason": reason}
    row["threshold"] = _threshold(trial, gate)
    if failure:
        return row | _of_failure(failure, had_pairs=bool(trial["base_values"]))
    if not head:
        missing = base.get("missing")
        verdict = "unmeasured" if missing else "removed"
        return row | {"verdict": verdict, "reason": missing or "only base has it"}
    if not base:
        return row | {"verdict": "new", "reason": "only head has it"}
    to_screen, to_confirm = (3, 3) if metric.get("steady") else (4, 6)
    confirmed = len(trial["confirming"]) >= (trial.get("glaring_pairs") or to_confirm)
    if not confirmed and len(trial["screening"]) < to_screen:
        reason = "the budget ran out before it was screened"
        return row | {"verdict": "unmeasured", "reason": reason}
    row |= {"base": median(trial["base_values"]), "head": median(trial["head_values"])}
    row = _with_hidden_costs(_by_pairs(row, trial, confirmed), trial)
    old, new = base.get("sources", {}), head.get("sources", {})
    moved = {*old.values()} & {*new.values()}
    edited = [part for part in old.keys() ^ new.keys() if (old | new)[part] not in moved]
    edited = sorted([*edited, *(part for part in old.keys() & new if old[part] != new[part])])
    edit = edited and f"the benchmark was edited: the sides differ in {', '.join(edited[:3])}"
    floor = metric.get("least_change", 0) / 4
    floored = row["verdict"] == "regressed" and row["base"] < floor
    small = floored and f"base counts as {_quantity(floor, metric['unit'])} in the change"
    notes = edit, small, trial.get("note"), trial.get("warning")
    return _noted(row, *notes) | {"edited": bool(edited)}


def _of_failure(failure: Json, *, had_pairs: bool) -> Json:
    reason, output = f"{failure['status']}: {failure['reason']}", failure.get("output", "")
    if failure.get("unmeasured"):
        return {"verdict": "unmeasured", "reason": failure["reason"]}
    if failure["side"] and failure["status"] not in ("ok", "skipped"):
        return {"verdict": "broken", "reason": reason, "output": output}
    side, output = ("head", "") if failure["side"] else ("base", output)
    verdict = "unmeasured" if had_pairs else "inconclusive"
    return {"verdict": verdict, "reason": f"on {side}, {reason}", "output": output}


class _Estimate(NamedTuple):
    centre: float
    margin: float
    figures: Json


def _estimate(ratios: list[float], alpha: float) -> _Estimate:
    """Return a trimmed mean, with Tukey and McLaughlin's interval."""
    from scipy.special import stdtrit  # Only a database with gates has to wait for it.

    cut = int(0.3 * (len(ratios) - 3))
    kept = sorted(ratios)[cut : len(ratios) - cut]
    winsorized = [min(max(ratio, kept[0]), kept[-1]) for ratio in ratios]
    mean, centre, freedom = fmean(winsorized), fmean(kept), len(kept) - 1
    error = math.sqrt(sum((ratio - mean) ** 2 for ratio in winsorized) / (len(kept) * freedom))
    margin = float(stdtrit(freedom, 1 - alpha)) * error
    ends = {"change": centre, "low": centre - margin, "high": centre + margin}
    figures = {name: _change(end) for name, end in ends.items()}
    return _Estimate(centre, margin, figures | {"pairs": len(ratios), "confidence": 1 - 2 * alpha})


def _by_pairs(row: Json, trial: Json, confirmed: bool) -> Json:
    alpha = (confirmed and trial.get("alpha")) or 0.025
    centre, margin, figures = _estimate(trial["confirming" if confirmed else "screening"], alpha)
    row, threshold, reason = row | figures, row["threshold"], None
    least, most = _harms(row)
    if least > threshold:
        verdict = "regressed" if confirmed else "unmeasured"
        reason = None if confirmed else "it looks worse, and the budget ran out to confirm it"
    elif most < -threshold:
        verdict = "improved"
        reason = None if confirmed else "seen in screening, and not confirmed on new pairs"
    elif most <= threshold:
        verdict = "unchanged"
    else:
        verdict, smallest = "inconclusive", _change(math.log1p(threshold) + margin)
        reason = f"{row['pairs']} pairs show only changes over {smallest:.1%}"
        if _harm(row["metric"], centre) > margin:
            reason = f"worse, but too near the threshold of {threshold:.1%} to tell on which side"
    return row | {"verdict": verdict, "reason": reason}


def _with_hidden_costs(row: Json, trial: Json) -> Json:
    if trial.get("alone") and len(trial["first_calls"]) < 4:
        row = _noted(row, "a first call looked slower, and the budget ran out to check it")
    samples = row
    for name, least, look in (("first call", 1.0, _first_call), ("real time", 0.25, _real_time)):
        if len(readings := trial[f"{name.replace(' ', '_')}s"]) < 4:
            continue
        base, head = (median(side) for side in zip(*readings, strict=True))
        warning, counts = look(trial, samples, base, head)
        threshold = max(samples["threshold"], least)
        figures = _estimate([math.log(new / old) for old, new in readings], 0.001).figures
        is_clear = figures["low"] > threshold
        has_grown = is_clear or figures["change"] > 2 * threshold
        if warning and counts and has_grown and row["verdict"] != "regressed":
            reason = f"these figures are its {name}; its samples show {row['change']:+z.1%}"
            row = row | figures | {"base": base, "head": head, "threshold": threshold}
            verdict = "regressed" if is_clear else "unmeasured"
            row |= {"verdict": verdict, "reason": reason, "basis": name}
        row = _noted(row, warning)
    return row


def _first_call(trial: Json, samples: Json, base: float, head: float) -> tuple[str | None, bool]:
    """Return the warning on a case's first calls, and whether they can decide its verdict."""
    first, before, later = (_quantity(seconds, "s") for seconds in (head, base, samples["head"]))
    if head > max(0.0001, 3 * base, 5 * samples["head"]):
        warning = f"its first call takes {first} against {before} on base, and later ones {later}"
    elif head >= max(0.0005, 5 * samples["head"]):
        warning = f"its first call takes {first}, and the later calls that are timed take {later}"
    else:
        return None, False
    if len(added := [new - old for old, new in trial["until_first_calls"]]) < 2:
        return warning, False
    centre, margin, _ = _estimate(added, 0.025)
    is_new_work = (centre > margin or head - base > 0.02) and centre > (head - base) / 2
    return warning, head >= 0.0005 and is_new_work and samples["high"] >= -0.25


def _real_time(_: Json, samples: Json, base: float, head: float) -> tuple[str | None, bool]:
    for where, real, cpu in (("", head, samples["head"]), ("on base, ", base, samples["base"])):
        if real > 1.2 * cpu:
            misses = f"{where}its CPU time misses {1 - cpu / real:.0%} of its real time"
            return f"{misses}: if it waits, or works on other threads, add UseRealTime()", True
    return None, False


def _with_mean(row: Json, watched: Json, mean: Json) -> Json:
    if mean["verdict"] == "broken":
        return row | {name: mean[name] for name in ("verdict", "reason", "output")}
    if len(first := watched["screening"][:2]) == 2 and max(first) < math.log(1.06):
        return row
    if "change" not in mean:
        why = mean["reason"] if watched["failure"] else "the budget ran out"
        return _noted(row, f"its mean was not watched: {why}")
    is_undecided = row["verdict"] == "inconclusive" and "change" in row
    may_be_much_worse = is_undecided and _harms(row)[1] >= max(0.1, 2 * row["threshold"])
    is_outweighed = may_be_much_worse and mean["verdict"] != "regressed"
    if mean["change"] <= mean["threshold"] or is_outweighed:
        return row
    note = f"these figures are the mean of its calls; its fastest show {row['change']:+z.1%}"
    return _noted(mean | {"metric": row["metric"], "basis": "mean", "reason": note}, mean["reason"])


def _threshold(trial: Json, gate: Json) -> float:
    def relative(metric: Json) -> float:
        names = () if metric["name"] in _FIRST_METRICS else (metric["name"], _short_name(metric))
        endings = [f" ({name})" for name in names] or [""]
        fitting = [
            (pattern, threshold)
            for pattern, threshold in gate.get("thresholds", ())
            for end in endings
            if pattern.endswith(end) and _matches(pattern.removesuffix(end), trial["case"])
        ]
        usual = metric.get("threshold")
        usual = gate.get("threshold", 0.02) if usual is None else usual
        return float(max(fitting, key=lambda fit: len(fit[0]), default=("", usual))[1])

    metric, least = trial["metric"], trial["metric"].get("least_change", 0)
    of_time = relative({"name": "time"}) if trial.get("watched") else 0
    level = max(median(trial["base_values"] or [0]), least / 4)
    return float(max(relative(metric), of_time, least and least / level))


def _matches(pattern: str, name: str) -> bool:
    if name == pattern or name.startswith(pattern.rstrip("/") + "/") or fnmatchcase(name, pattern):
        return True
    stem, _, last = pattern.rpartition("/")
    is_setting = "=" in last and last.partition("=")[0] in _SETTINGS
    wanted = f"/{last}/".replace("/device=all/", "/device=")
    return is_setting and wanted in f"{name}/" and (not stem or _matches(stem, name))


def _short_name(metric: Json) -> str:
    name, comma, source = str(metric["name"]).rpartition(", ")
    return name if comma and source in ("Valgrind", "hardware", "counter") else metric["name"]


def _harm(metric: Json, change: float) -> float:
    return {"lower": change, "higher": -change}.get(metric["better"], abs(change))


def _harms(row: Json) -> tuple[float, float]:
    ends = [row["low"], row["high"], *([0] if row["low"] < 0 < row["high"] else [])]
    harms = [_harm(row["metric"], end) for end in ends]
    return min(harms), max(harms)


def _change(log_ratio: float) -> float:
    return math.expm1(min(log_ratio, 700))


def _noted(row: Json, *notes: object) -> Json:
    parts = (row["reason"], *notes)
    return row | {"reason": "; ".join(str(part) for part in parts if part) or None}


def _quantity(value: float, unit: str) -> str:
    if unit == "1":
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    rounded = float(f"{value:.3g}")
    lowest, highest = {"s": (-4, 0), "B": (0, 5)}.get(unit, (0, 0))
    power = max(lowest, min(math.floor(math.log10(rounded or 1) / 3), highest))
    scaled, prefix = rounded / 1000.0**power, "pnµm kMGTP"[power + 4].strip()
    return f"{scaled:{'.0f' if scaled >= 99.95 else '#.3g'}} {prefix}{unit}"
