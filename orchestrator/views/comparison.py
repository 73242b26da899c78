"""A comparison, worst first."""

from collections import Counter
from collections.abc import Iterable

from benchfleet.orchestrator.analysis.intervals import Verdict
from benchfleet.orchestrator.history.judged import Comparison, Judged, suite_means
from benchfleet.orchestrator.reports.sheet import Column, Row, Sheet, field
from benchfleet.orchestrator.reports.units import natural_order, percent, quantity
from benchfleet.orchestrator.views import links
from benchfleet.orchestrator.views.standings import ratio_columns

_ORDER = list(Verdict)
_HEADLINES = {
    Verdict.BROKEN: "Broken",
    Verdict.REGRESSED: "Slower",
    Verdict.UNMEASURED: "Not all measured",
    Verdict.INCONCLUSIVE: "Inconclusive",
    Verdict.IMPROVED: "Faster",
    Verdict.UNCHANGED: "Passed",
}


def overall(comparison: Comparison) -> Verdict:
    """Some inconclusive cases are to be expected; they decide only if nothing else was judged."""
    found = {Verdict.UNCHANGED if it.allowed else it.verdict for it in comparison.cases}
    if comparison.unfinished:
        found.add(Verdict.BROKEN if comparison.failed else Verdict.UNMEASURED)
    deciding = (
        Verdict.BROKEN,
        Verdict.REGRESSED,
        Verdict.UNMEASURED,
        Verdict.IMPROVED,
        Verdict.UNCHANGED,
    )
    return next((verdict for verdict in deciding if verdict in found), Verdict.INCONCLUSIVE)


def comparison_sheet(comparison: Comparison) -> Sheet:
    def span(row: Row) -> str:
        return "" if row["low"] is None else f"{row['low']:+z.1%} to {row['high']:+z.1%}"

    cases = sorted(
        comparison.cases,
        key=lambda it: (_ORDER.index(it.verdict), it.allowed, -abs(it.change or 0)),
    )
    rows, means, verdict = [vars(case) for case in cases], suite_means(cases), overall(comparison)
    paired = any(case.threshold is not None for case in cases)
    columns = [
        field("case"),
        field("node"),
        *[field("cpu_name", "cpu")] * paired,
        *[Column("base", lambda row: quantity(row["base"], row["unit"]), right=True)] * paired,
        Column("change", lambda row: percent(row["change"], "{:+z.1%}"), right=True),
        Column("interval" if paired else "95% interval", span, right=True),
        field("verdict"),
        field("reason", "note", wraps=True),
    ]
    notes = [
        "Geometric mean of {suite}: {change:+z.1%} in cost, over {cases} of its cases".format(
            **mean
        )
        + f" ({mean['left_out']} left out)" * bool(mean["left_out"])
        for mean in means
        if mean["cases"]
    ]
    counts = Counter(case.verdict for case in cases)
    notes += [f"Differs in {line}" for line in comparison.differences]
    unsure = verdict == Verdict.UNCHANGED and counts[Verdict.INCONCLUSIVE]
    notes.append(
        f"Verdict: {'no regression shown' if unsure else verdict} "
        f"({', '.join(f'{count} {it}' for it, count in counts.items()) or 'no cases'})"
    )
    document = {
        "verdict": verdict,
        "cases": rows,
        "suites": means,
        "differences": comparison.differences,
        "run": comparison.run,
    }
    outputs = [
        (f"Output of {it.case} on {it.node}", it.output) for it in cases if it.output.strip()
    ]
    if comparison.unfinished:
        heading, _, output = comparison.unfinished.partition("\n")
        outputs.insert(0, (heading, output))
    title = comparison.title and f"{_HEADLINES[verdict]}: {comparison.title}"
    link = links.to("runs", run=comparison.run) if comparison.run else None
    unchanged, brief = counts[Verdict.UNCHANGED], comparison.run is not None
    return Sheet(rows, columns, notes, document, title, unchanged, brief, outputs[:5], link)


def speed_sheet(cases: Iterable[Judged], title: str) -> Sheet:
    """Each change as a ratio of speeds, so that higher is faster whatever the unit."""
    rows: list[Row] = []
    for case in sorted(cases, key=lambda it: (natural_order(it.case), it.node)):
        power = -1 if case.better == "lower" else 1
        value, *ends = (
            max(1 + it, 1e-9) ** power if it is not None else None
            for it in (case.change, case.low, case.high)
        )
        if value:
            low, high = ends[::power]
            rows.append(
                {"case": case.case, "node": case.node, "value": value, "low": low, "high": high}
            )
    return Sheet(
        rows,
        [field("case"), field("node"), *ratio_columns("speed")],
        ["Above 1× is faster."],
        title=title,
    )
