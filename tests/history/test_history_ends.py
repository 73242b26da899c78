"""The end of a history is read without the rest, and must be what the whole one ends with."""

import random
from datetime import UTC, datetime, timedelta

from benchfleet.agent.formats.entry import Entry, Origin
from benchfleet.orchestrator.store import history, series
from support import histories

START = datetime(2026, 1, 1, tzinfo=UTC)


def test_the_last_points_are_those_of_the_whole_history_in_any_order_of_measuring(database):
    chance, entries = random.Random(0), []
    for case in range(60):
        disorder, unplaced = chance.choice([0, 3, 30]), chance.choice([0, 0.2, 1])
        for day in range(20):
            commit = day + chance.randint(0, disorder)
            origin = Origin("p", "n", START + timedelta(days=day))
            if chance.random() >= unplaced:
                committed = START + timedelta(hours=commit)
                origin = Origin("p", "n", origin.time, f"r{commit}", committed=committed)
            entries.append(Entry(f"case{case}", origin, 1 + chance.random()))
    histories.store(database, entries)
    with database.reading() as transaction:
        ids = series.every_id(transaction)
        whole = history.read(transaction, ids)
        for count in (1, 4, 19, 25):
            ends = history.read(transaction, ids, count)
            assert [ends[at].points for at in ids] == [whole[at].points[-count:] for at in ids]
