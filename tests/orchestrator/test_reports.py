import csv
import io
import json

import pytest
from markdown_it import MarkdownIt

from benchfleet.orchestrator.model.wording import natural_order, quantity
from benchfleet.orchestrator.reports.table import Column, Format, Table, write

AWKWARD = ["=1+1", "<b>x</b>", "a|b", "*x*", "[red]x[/red]", "a\\|b", "`x`", "&amp;"]


def written(names, style):
    stream = io.StringIO()
    write(Table(names, [Column("case", str), Column("value", lambda name: -1.5)]), style, stream)
    return stream.getvalue()


def test_awkward_names_stay_text_in_every_format():
    assert [line.split()[0] for line in written(AWKWARD, Format.TABLE).splitlines()[1:]] == AWKWARD
    assert [row["case"] for row in json.loads(written(AWKWARD, Format.JSON))] == AWKWARD
    cells = [
        token
        for token in MarkdownIt().enable("table").parse(written(AWKWARD, Format.MARKDOWN))
        if token.children
    ]
    assert [[(token.type, token.content) for token in cell.children] for cell in cells[2::2]] == [
        [("text", name)] for name in AWKWARD
    ]
    rows = list(csv.reader(io.StringIO(written(AWKWARD, Format.CSV))))[1:]
    assert rows[0] == ["'=1+1", "-1.5"] and [row[0] for row in rows[1:]] == AWKWARD[1:]


def test_a_name_cannot_steer_the_terminal():
    assert "\x1b" not in written(["\x1b[2Jx\ny"], Format.TABLE)


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (1.25e-6, "s", "1.25 µs"),
        (999.7e-9, "s", "1.00 µs"),
        (1500, "s", "1500 s"),
        (0, "s", "0.00 s"),
        (2.25e11, "bytes/s", "225 GB/s"),
        (0.5, "req/s", "0.500 req/s"),
    ],
)
def test_quantities_have_three_digits_and_a_prefix(value, unit, text):
    assert quantity(value, unit) == text


def test_sizes_sort_by_size():
    names = ["a/1.5KiB", "a/64KiB", "a/64KiB/threads=all", "a/1MiB", "b/512x2", "b/1024x1"]
    assert sorted(set(names), key=natural_order) == names
