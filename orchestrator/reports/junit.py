"""JUnit XML of a gate, for CI systems: a test suite for each node, and a test for each case."""

from collections import Counter, defaultdict
from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from benchfleet.orchestrator.reports.sheet import Row, Sheet, printable

_MARKS = {
    "regressed": "failure",
    "broken": "error",
    "unmeasured": "error",
    "inconclusive": "skipped",
    "removed": "skipped",
}


def write(sheet: Sheet, stream: TextIO) -> None:
    by_node = defaultdict(list)
    for row in sheet.rows:
        by_node[row["node"]].append(row)
    root = Element("testsuites", name="benchfleet")
    for node, rows in by_node.items():
        suite = SubElement(root, "testsuite", name=printable(node), tests=str(len(rows)))
        marks = Counter(_case(suite, row, sheet) for row in rows)
        for name, mark in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(name, str(marks[mark]))
    if problem := (sheet.document or {}).get("problem"):  # Or all its tests could be green.
        suite = SubElement(root, "testsuite", name="gate", tests="1", errors="1")
        case = SubElement(suite, "testcase", classname="gate", name="the gate as a whole")
        SubElement(case, "error", message=": ".join(map(printable, problem.splitlines())))
    indent(root)
    print(tostring(root, "unicode", xml_declaration=True), file=stream)


def _case(suite: Element, row: Row, sheet: Sheet) -> str | None:
    cells = ((column.title, printable(column.text(row))) for column in sheet.columns)
    summary = ", ".join(f"{title}: {text}" for title, text in cells if text and title != "case")
    group = printable(f"{row['node']}.{row['suite']}")
    case = SubElement(suite, "testcase", classname=group, name=printable(row["case"]))
    if mark := None if row["allowed"] else _MARKS.get(row["verdict"]):
        output = "\n".join(map(printable, row["output"].splitlines()))
        SubElement(case, mark, message=summary).text = output or None
    SubElement(case, "system-out").text = summary
    return mark
