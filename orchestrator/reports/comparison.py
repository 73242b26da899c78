"""Tables of a comparison, worst first, and of what a bisection found."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.public import to_data
from benchfleet.orchestrator.model.verdicts import (
    CaseVerdict,
    Commit,
    Comparison,
    Culprit,
    NotRun,
    Verdict,
)
from benchfleet.orchestrator.model.wording import joined, percent, quantity
from benchfleet.orchestrator.reports import dates, explanations
from benchfleet.orchestrator.reports.levels import level_notes
from benchfleet.orchestrator.reports.table import Column, Table, field

_MOST_LEFT_OUT, _MOST_OUTPUTS = 20, 5  # So that a report fits in a pull request's comment.
_LONGEST_NAME = 120  # Of a function.
_FEW_ROWS = 5  # Of unchanged cases, that are no burden to read.
_HEADLINES = {
    Verdict.BROKEN: "Broken",
    Verdict.REGRESSED: "Slower",
    Verdict.UNMEASURED: "Not all measured",
    Verdict.INCONCLUSIVE: "Inconclusive",
    Verdict.IMPROVED: "Faster",
    Verdict.UNCHANGED: "Passed",
}
_NOT_OF_SPEED = {Verdict.REGRESSED: "Regressed", Verdict.IMPROVED: "Improved"}


def _headline(found: Comparison) -> str:
    deciding = [case for case in found.cases if case.verdict == found.verdict]
    if found.verdict in (Verdict.IMPROVED, Verdict.UNCHANGED) and not found.passed:
        return _HEADLINES[Verdict.INCONCLUSIVE]
    is_mixed = any(case.verdict == Verdict.REGRESSED for case in found.cases)  # And allowed.
    if found.verdict == Verdict.IMPROVED and (is_mixed or all(case.edited for case in deciding)):
        return _HEADLINES[Verdict.UNCHANGED]
    of_speed = any(case.metric.is_first for case in deciding)
    return (_HEADLINES if of_speed else _HEADLINES | _NOT_OF_SPEED)[found.verdict]


def _interval(case: CaseVerdict) -> str:
    return "" if case.low is None else f"{case.low:+z.1%} to {case.high:+z.1%}"


def _confidence(share: float | None) -> str:
    """Return a confidence level with enough digits that it never shows as 100%."""
    if share is None:
        return ""
    return f"{share:.{max(0, math.ceil(-math.log10(1 - share) - 1e-9) - 1)}%}".replace(".0%", "%")


def _columns(found: Comparison, *, detailed: bool) -> list[Column[CaseVerdict]]:
    def right(title: str, text: Callable[[CaseVerdict], object]) -> Column[CaseVerdict]:
        return Column(title, text, right=True)

    paired = any(case.threshold is not None for case in found.cases)
    old, new = ("base", "head") if paired else ("before", "after")
    method = [
        right("confidence", lambda case: _confidence(case.confidence)),
        right("threshold", lambda case: percent(case.threshold, "{:.1%}")),
        field("pairs", right=True),
    ]
    cpu = [field("cpu_name", "cpu")] if paired else []
    note = field("reason", "note", wraps=True)
    return [  # What needs attention comes early, so that a narrow screen shows it.
        field("title", "case", wraps=detailed),
        *([field("project")] if found.projects[1:] else []),
        field("verdict"),
        right("change", lambda case: percent(case.change, "{:+z.1%}")),
        right("interval" if paired else "95% interval", _interval),
        right("in cycles", lambda case: percent(case.cycles_change, "{:+z.1%}")),
        right(old, lambda case: quantity(case.base, case.metric.unit)),
        right(new, lambda case: quantity(case.head, case.metric.unit)),
        field("node"),
        *([note, *method, *cpu] if paired and detailed else [*cpu, note]),
    ]


def comparison_table(found: Comparison, *, detailed: bool = False) -> Table[CaseVerdict]:
    """Return the verdicts. `detailed` is for a page, which has room for how each was reached."""
    cases, columns = found.cases, _columns(found, detailed=detailed)
    # Cases that fail for one cause share its output, which is shown once.
    headings = {case.output: f"Output of {case.title} on {case.node}" for case in reversed(cases)}
    distinct = dict.fromkeys(case.output for case in cases if case.output.strip())
    problem, _, details = (found.problem or "").partition("\n")
    outputs = [(problem, details)] if details else []
    outputs += [(headings[output], output) for output in distinct]
    routine = _routine(cases)
    return Table(
        cases,
        columns,
        CaseVerdict,
        [*remarks(found), verdict_line(found)],
        found.title and f"{_headline(found)}: {found.title}",
        found,
        routine=len(routine),
        routine_title=_routine_title(routine),
        brief=found.run is not None,
        outputs=[*outputs[:_MOST_OUTPUTS], *_causes(found)],
        explanations=found.explanations,
        link=links.to("runs", run=found.run) if found.run else None,
        about=[dates.measured(period) for period in found.periods],
    )


def terminal_table(found: Comparison, *, to_unfold: str | None) -> Table[CaseVerdict]:
    """Return a gate's verdicts for a terminal, which has little room and cannot unfold anything.

    With `to_unfold`, which says how to see them, the routine rows are left out.
    """
    table, notes = comparison_table(found), []
    if to_unfold and table.routine > _FEW_ROWS:
        table, _ = table.parts()
        notes.append(f"Not shown: {table.routine_title} ({to_unfold})")
    if len(machines := {(case.node, case.cpu_name) for case in found.cases}) == 1 and found.run:
        columns = [column for column in table.columns if column.title not in ("node", "cpu")]
        table = replace(table, columns=columns)
        notes.append(f"Measured on {joined(*machines.pop(), by=': ')}")
    return replace(table, notes=[*notes, *table.notes])


def _routine(cases: Sequence[CaseVerdict]) -> list[CaseVerdict]:
    """Return the unchanged cases, which come last, but for the first few of those with a note."""
    unchanged = [case for case in cases if case.verdict == Verdict.UNCHANGED]
    return unchanged[min(sum(bool(case.reason) for case in unchanged), _FEW_ROWS) :]


def _routine_title(cases: Sequence[CaseVerdict]) -> str:
    noted = sum(bool(case.reason) for case in cases)
    return joined(f"{len(cases)} unchanged", noted and f"{noted} of them with a note", by=", ")


def _causes(found: Comparison) -> list[tuple[str, str]]:
    causes = [
        (f"Why {cause.title} got worse on {cause.node}", "\n".join(explanations.summary(cause)))
        for cause in found.explanations
    ]
    return [*causes, *([("To reproduce it", found.reproduce)] if found.reproduce else [])]


def remarks(found: Comparison) -> list[str]:
    """Return the means of the suites, what else differs, and what was left out."""
    of_several = len(found.projects) > 1
    notes = [
        f"Geometric mean of {joined(mean.suite, of_several and mean.project, by=' in ')}: "
        f"{mean.change:+z.1%} in cost, over {mean.cases} of its cases"
        + (f" ({mean.left_out} left out)" if mean.left_out else "")
        for mean in found.suites
        if mean.cases
    ]
    notes += [*level_notes(found.cases), *_not_run(found.not_run)]
    notes += [f"Differs in {line}" for line in found.differences]
    notes += [f"Left out: {part.name}: {part.reason}" for part in found.omissions[:_MOST_LEFT_OUT]]
    if (more := len(found.omissions) - _MOST_LEFT_OUT) > 0:
        notes.append(f"And {more} more, which --format json lists.")
    if found.problem and "\n" not in found.problem:  # A longer one is shown as an output.
        notes.append(f"Problem: {found.problem}")
    return notes


def _not_run(missed: Sequence[NotRun]) -> list[str]:
    lines = []
    for level in dict.fromkeys(function.level for function in missed):
        names = [
            function.function[:_LONGEST_NAME] for function in missed if function.level == level
        ]
        more = f" and {len(names) - _FEW_ROWS} more" if names[_FEW_ROWS:] else ""
        advice = f" A case would at {level}: add that to --isa." if level else ""
        lines.append(f"Changed, and no case ran it: {', '.join(names[:_FEW_ROWS])}{more}.{advice}")
    return lines


def verdict_line(found: Comparison) -> str:
    return f"Verdict: {_in_words(found)} ({tally(found.cases)})"


def tally(cases: Sequence[CaseVerdict]) -> str:
    counts = Counter(case.verdict for case in cases)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "no cases"


def _in_words(found: Comparison) -> str:
    if found.verdict not in (Verdict.UNCHANGED, Verdict.INCONCLUSIVE):
        return found.verdict
    if found.of_machines and any(case.low is not None for case in found.cases):
        return "no clear difference"
    unsure = any(case.verdict == Verdict.INCONCLUSIVE for case in found.cases)
    return "no regression shown" if unsure and found.verdict == Verdict.UNCHANGED else found.verdict


def _change_with_interval(case: CaseVerdict) -> str:
    interval = _interval(case)
    return f"{case.change:+.1%} ({interval})" if interval else f"{case.change:+.1%}"


def culprit_table(found: Culprit) -> Table[Commit]:
    step, whole = found.step, found.whole
    span = f"{found.before[:12]}..{found.candidates[-1][:12]}"
    where = "in this commit" if found.revision else f"somewhere in {span}"
    size = _change_with_interval(step)
    title = f"{step.title} {step.verdict} by {size} on {step.node}, {where}:"
    notes = [f"From end to end it is {_change_with_interval(whole)}.", *found.remarks]
    notes += [f"Note: {step.reason}."] if step.reason else []
    columns: list[Column[Commit]] = [Column("revision", lambda commit: commit.revision[:12])]
    columns += [field("subject"), field("note", wraps=True)]
    document = to_data(step) | to_data(found)
    return Table(found.commits, columns, Commit, notes, title, document)
