"""JUnit XML of a gate, for CI systems: a test suite for each node, and a test for each case."""

from collections import Counter, defaultdict
from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from benchfleet.orchestrator.model.verdicts import CaseVerdict
from benchfleet.orchestrator.model.wording import printable
from benchfleet.orchestrator.reports import explanations
from benchfleet.orchestrator.reports.table import Table

_MARKS = {"regressed": "failure", "broken": "error", "unmeasured": "error"}
_MARKS |= {"inconclusive": "skipped", "removed": "skipped"}


def write(table: Table[CaseVerdict], stream: TextIO) -> None:
    by_node = defaultdict(list)
    for case in table.rows:
        by_node[case.node].append(case)
    root = Element("testsuites", name="benchfleet")
    for node, cases in by_node.items():
        suite = SubElement(root, "testsuite", name=printable(node), tests=str(len(cases)))
        marks = Counter(_add_test(suite, case, table) for case in cases)
        for name, mark in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(name, str(marks[mark]))
    if problem := getattr(table.document, "problem", None):  # Or all its tests could be green.
        suite = SubElement(root, "testsuite", name="gate", tests="1", errors="1")
        test = SubElement(suite, "testcase", classname="gate", name="the gate as a whole")
        SubElement(test, "error", message=": ".join(map(printable, problem.splitlines())))
    indent(root)
    print(tostring(root, "unicode", xml_declaration=True), file=stream)


def _add_test(suite: Element, case: CaseVerdict, table: Table[CaseVerdict]) -> str | None:
    cells = ((column.title, printable(column.text(case))) for column in table.columns)
    summary = ", ".join(f"{title}: {text}" for title, text in cells if text and title != "case")
    group = printable(f"{case.node}.{case.suite}")
    test = SubElement(suite, "testcase", classname=group, name=printable(case.title))
    if mark := None if case.allowed else _MARKS.get(case.verdict):
        of_case = (
            why for why in table.explanations if (why.case, why.node) == (case.case, case.node)
        )
        causes = (line for why in of_case for line in explanations.summary(why))
        output = "\n".join(map(printable, [*case.output.splitlines(), *causes]))
        SubElement(test, mark, message=summary).text = output or None
    SubElement(test, "system-out").text = summary
    return mark
