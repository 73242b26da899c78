"""This version keeps the public interface that each release recorded."""

import json
from pathlib import Path

import pytest
from releases.comparison import find_breaks
from releases.corrections import correct
from releases.surfaces import SURFACES, views

RECORDS = Path(__file__).parent


def assert_keeps_every_record(name, observed):
    files = sorted(RECORDS.glob(f"*/{name}.json"))
    breaks = []
    for file in files:
        recorded = json.loads(file.read_text(encoding="utf-8"))
        correct(recorded, where := f"{file.parent.name}/{file.name}")
        breaks += find_breaks(recorded, observed, where)
    assert not breaks, "\n".join(breaks)


@pytest.mark.parametrize("name", SURFACES)
def test_a_surface_keeps_what_was_released(name, tmp_path):
    assert_keeps_every_record(name, SURFACES[name].observe(tmp_path))


def test_the_views_keep_what_was_released(database_url):
    assert_keeps_every_record(views.record_name(database_url), views.observe(database_url))


def test_no_record_goes_unchecked():
    recorded = {file.stem for file in RECORDS.glob("*/*.json")}
    assert recorded - set(SURFACES) == {"views_sqlite", "views_postgresql"}
