"""A comparison, worst first."""

from collections import Counter

from benchfleet.orchestrator.analysis.intervals import Verdict
from benchfleet.orchestrator.history.judged import Comparison, suite_means
from benchfleet.orchestrator.reports.sheet import Column, Row, Sheet, field
from benchfleet.orchestrator.reports.units import percent

_ORDER = list(Verdict)


def overall(comparison: Comparison) -> Verdict:
    """Some inconclusive cases are to be expected; they decide only if nothing else was judged."""
    found = {case.verdict for case in comparison.cases}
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
        return "" if row["low"] is None else f"{row['low']:+.1%} to {row['high']:+.1%}"

    cases = sorted(
        comparison.cases, key=lambda it: (_ORDER.index(it.verdict), -abs(it.change or 0))
    )
    rows, means, verdict = [vars(case) for case in cases], suite_means(cases), overall(comparison)
    columns = [
        field("case"),
        field("node"),
        Column("change", lambda row: percent(row["change"], "{:+.1%}"), right=True),
        Column("95% interval", span, right=True),
        field("verdict"),
        field("reason", "note", wraps=True),
    ]
    notes = [
        "Geometric mean of {suite}: {change:+.1%} in cost, over {cases} of its cases".format(**mean)
        + f" ({mean['left_out']} left out)" * bool(mean["left_out"])
        for mean in means
        if mean["cases"]
    ]
    counts = Counter(case.verdict for case in cases)
    notes += [f"Differs in {line}" for line in comparison.differences]
    notes.append(
        f"Verdict: {verdict} ({', '.join(f'{count} {it}' for it, count in counts.items())})"
    )
    document = {
        "verdict": verdict,
        "cases": rows,
        "suites": means,
        "differences": comparison.differences,
    }
    return Sheet(rows, columns, notes, document)
