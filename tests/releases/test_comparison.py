"""Against a record, additions pass, and removals and changed meanings fail."""

import pytest
from releases.comparison import find_breaks
from releases.promises import MayGrow, MayShrink, promised
from releases.transcript import read_csv

ROW = {"case": "parse", "value": 1e-9, "allowed": False, "rates": {"bytes/s": 8}, "reason": "why"}
RECORD = promised([ROW], {"reason": "<text or null>"})


@pytest.mark.parametrize(
    "change",
    [
        pytest.param({}, id="nothing"),
        pytest.param({"metric": "time"}, id="a new field"),
        pytest.param({"rates": {"bytes/s": 8.0, "op/s": 2}}, id="a new nested field"),
        pytest.param({"value": 1.0000000000001e-9}, id="rounding"),
        pytest.param({"reason": "in other words"}, id="new wording"),
    ],
)
def test_a_harmless_change_passes(change):
    assert not find_breaks(RECORD, [ROW | change])


@pytest.mark.parametrize(
    "change",
    [
        pytest.param({"case": "suite/parse"}, id="another name"),
        pytest.param({"value": 1}, id="another unit"),
        pytest.param({"value": 1.01e-9}, id="a small change of a small number"),
        pytest.param({"value": "1e-09"}, id="a number as text"),
        pytest.param({"value": None}, id="no value"),
        pytest.param({"allowed": 0}, id="a boolean as a number"),
        pytest.param({"rates": {}}, id="a nested field removed"),
        pytest.param({"reason": ["why"]}, id="another type for a placeholder"),
    ],
)
def test_a_changed_meaning_fails(change):
    assert len(find_breaks(RECORD, [ROW | change])) == 1


@pytest.mark.parametrize("removed", ROW)
def test_a_removed_field_fails_and_is_named(removed):
    row = {name: value for name, value in ROW.items() if name != removed}
    assert find_breaks(RECORD, [row]) == [f"record[0] > {removed} is gone"]


def test_rows_keep_their_number_and_order():
    assert find_breaks(RECORD, [])
    assert find_breaks(RECORD, [ROW, ROW])
    assert find_breaks([{"id": 2}, {"id": 1}], [{"id": 1}, {"id": 2}])


def test_choices_may_be_added_but_not_removed():
    record = promised(MayGrow(["json", "csv"]), {})
    assert not find_breaks(record, ["csv", "html", "json"])
    assert find_breaks(record, ["json", "html"]) == ["record has lost 'csv'"]


def test_an_option_may_become_optional_but_not_required():
    record = promised(MayShrink(["--cron"]), {})
    assert not find_breaks(record, [])
    assert find_breaks(record, ["--cron", "--zone"]) == ["record has gained '--zone'"]


def test_csv_may_gain_columns_and_nested_fields_but_not_lose_them():
    record = promised(read_csv('value,jobs\n0.5,"{""id"": 1} {""id"": 2}"\n'), {})
    grown = 'value,metric,jobs\n5e-1,time,"{""id"": 1, ""new"": 0} {""id"": 2}"\n'
    assert not find_breaks(record, read_csv(grown))
    assert find_breaks(record, read_csv("value\n0.5\n")) == ["record[0] > jobs is gone"]
