"""A gate's report leads with what needs attention, and folds the unchanged cases."""

import io
from dataclasses import replace

import pytest

from benchfleet.agent.metrics import TIME
from benchfleet.orchestrator.analysis.outcome import conclude
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Verdict
from benchfleet.orchestrator.reports.comparison import comparison_table, terminal_table
from benchfleet.orchestrator.reports.table import write


def gate(plain=20, noted=1):
    same = CaseVerdict("", "s", TIME, Verdict.UNCHANGED, node="vm", change=0, threshold=0.02)
    cases = [replace(same, case=f"s/plain{number}") for number in range(plain)]
    cases += [replace(same, case=f"s/noted{number}", reason="a hint") for number in range(noted)]
    cases.append(replace(same, case="s/slow", verdict=Verdict.REGRESSED, change=0.5))
    return replace(conclude(cases), run=7, title="demo")


def written(table, style="table"):
    write(table, style, stream := io.StringIO())
    return stream.getvalue()


def test_a_terminal_leaves_unchanged_cases_out_and_says_how_to_see_them():
    text = written(terminal_table(gate(), to_unfold="add --all"))
    assert [line.split()[0] for line in text.splitlines()[2:4]] == ["s/slow", "s/noted0"]
    assert "s/plain" not in text and "Not shown: 20 unchanged (add --all)" in text
    assert written(terminal_table(gate(), to_unfold=None)).count("s/plain") == 20
    assert written(terminal_table(gate(plain=2), to_unfold="add --all")).count("s/plain") == 2


def test_many_notes_on_unchanged_cases_are_counted():
    text = written(terminal_table(gate(noted=30), to_unfold="add --all"))
    assert text.count("a hint") == 5 and "45 unchanged, 25 of them with a note" in text


@pytest.mark.parametrize("style", ["markdown", "html"])
def test_a_page_folds_them(style):
    shown, folded = written(comparison_table(gate()), style).split("<details>")
    assert "s/slow" in shown and "s/noted0" in shown and "s/plain" not in shown
    assert folded.count("s/plain") == 20


@pytest.mark.parametrize("style", ["json", "csv", "junit"])
def test_programs_get_every_case(style):
    assert written(comparison_table(gate()), style).count("s/plain") == 20
