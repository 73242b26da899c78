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
_MOST_LEFT_OUT, _MOST_OUTPUTS = 20, 5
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
    if comparison.unfinished or comparison.unmatched:
        found.add(Verdict.BROKEN if comparison.failed else Verdict.UNMEASURED)
    deciding = (
        Verdict.BROKEN,
        Verdict.REGRESSED,
        Verdict.UNMEASURED,
        Verdict.IMPROVED,
        Verdict.UNCHANGED,
    )
    return next((verdict for verdict in deciding if verdict in found), Verdict.INCONCLUSIVE)


def passes(comparison: Comparison) -> bool:
    """Return whether a gate with these verdicts exits 0."""
    unsure = any(case.verdict == Verdict.INCONCLUSIVE for case in comparison.cases)
    judged = overall(comparison) in (Verdict.IMPROVED, Verdict.UNCHANGED)
    return judged and not (comparison.strict and unsure)


def _headline(comparison: Comparison) -> str:
    verdict = overall(comparison)
    if verdict in (Verdict.IMPROVED, Verdict.UNCHANGED) and not passes(comparison):
        return _HEADLINES[Verdict.INCONCLUSIVE]
    faster = (case for case in comparison.cases if case.verdict == Verdict.IMPROVED)
    if verdict == Verdict.IMPROVED and all(case.edited for case in faster):
        return _HEADLINES[Verdict.UNCHANGED]
    return _HEADLINES[verdict]


def comparison_sheet(comparison: Comparison) -> Sheet:
    def span(row: Row) -> str:
        return "" if row["low"] is None else f"{row['low']:+z.1%} to {row['high']:+z.1%}"

    cases = sorted(
        comparison.cases,
        key=lambda case: (
            _ORDER.index(case.verdict),
            case.allowed,
            case.verdict == Verdict.UNCHANGED and not case.reason,  # These can be folded away.
            -abs(case.change or 0),
        ),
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
    left_out = [f"Left out: {name}: {reason}" for name, reason in comparison.left_out.items()]
    notes += left_out[:_MOST_LEFT_OUT]
    if more := len(left_out[_MOST_LEFT_OUT:]):
        notes.append(f"And {more} more, which --format json lists.")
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
        "passed": passes(comparison),
        "left_out": [{"name": name, "reason": why} for name, why in comparison.left_out.items()],
        "problem": _problem(comparison),
    }
    # Cases that fail for one cause share its output, which is shown once.
    headings = {case.output: f"Output of {case.case} on {case.node}" for case in reversed(cases)}
    distinct = dict.fromkeys(case.output for case in cases if case.output.strip())
    outputs = [(headings[output], output) for output in distinct]
    if problem := _problem(comparison):
        heading, _, output = problem.partition("\n")
        outputs.insert(0, (heading, output))
    title = comparison.title and f"{_headline(comparison)}: {comparison.title}"
    link = links.to("runs", run=comparison.run) if comparison.run else None
    routine = sum(case.verdict == Verdict.UNCHANGED and not case.reason for case in cases)
    brief = comparison.run is not None
    return Sheet(
        rows, columns, notes, document, title, routine, brief, outputs[:_MOST_OUTPUTS], link
    )


def _problem(comparison: Comparison) -> str | None:
    """Return what fails a gate as a whole, apart from its cases' verdicts."""
    if comparison.unfinished:
        return comparison.unfinished
    if comparison.unmatched:
        return "These patterns match no case\n" + "\n".join(comparison.unmatched)
    if overall(comparison) == Verdict.INCONCLUSIVE:
        return "Nothing was judged\nEvery case is inconclusive, new or removed."
    if comparison.strict and any(case.verdict == Verdict.INCONCLUSIVE for case in comparison.cases):
        return "The gate does not pass\nA case is inconclusive, and the gate is strict."
    return None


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
