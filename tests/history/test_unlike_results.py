"""Results of two toolchains, statistics or machines never share a series."""

from dataclasses import replace
from datetime import timedelta

import pytest

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry, Origin
from benchfleet.orchestrator.analysis import causes
from benchfleet.orchestrator.model.options import CompareOptions, GateOptions
from benchfleet.orchestrator.model.toolchains import FACETS
from benchfleet.orchestrator.store import nodes, results, runs
from benchfleet.orchestrator.store.database import Database
from benchfleet.orchestrator.store.merge import merge
from support.histories import PLAIN, START, WIDE, entries, noisy, store
from support.marks import postgresql_only_in_full
from support.simulation import lab_of, read

GCC, NEWER_GCC = "cc (Debian 12.2.0-14) 12.2.0", "gcc-13 (Ubuntu 13.2.0-23ubuntu4) 13.2.0"
CLANG, NEWER_CLANG = "Debian clang version 14.0.6", "Debian clang version 16.0.6 (15~deb12u1)"


def result(day, *, revision=None, dirty=False, **facts):
    time, revision = START + timedelta(day), revision or f"r{day}"
    return Entry("f", Origin("demo", "a", time, revision, dirty=dirty, environment=facts), 1)


def names(database, *files):
    """Import each list of results in turn, and return the case of each result, oldest first."""
    for file in files:
        store(database, file)
    return [row.case for row in read(database, results.find, every=True)]


@pytest.mark.parametrize(
    ("fact", "text", "labels"),
    [
        ("python", "3.12.4", ["cpython", "3.12"]),
        ("python", "pypy 3.10.14", ["pypy", "pypy3.10"]),
        ("python", "3.13.1 free-threading", ["free-threaded", "3.13t"]),
        ("python", "3.13.1td", ["free-threaded-debug", "3.13td"]),
        ("python", "3.14.0rc1 debug", ["debug", "3.14d"]),
        ("jdk", "1.8.0_392", ["hotspot", "8"]),
        ("jdk", "21.0.2 (Eclipse OpenJ9 VM)", ["openj9", "21"]),
        ("rustc", "rustc 1.79.0-nightly (ab5bda1aa 2024-04-08)", ["nightly", "1.79"]),
        ("go", "go version go1.22.3 linux/amd64", ["1.22"]),
        ("cc", GCC, ["gcc", "12"]),
        ("cc", "GCC: (Debian 11.3.0-12) 11.3.0", ["gcc", "11"]),
        ("c++", "x86_64-conda-linux-gnu-c++ (conda-forge gcc 14.3.0-4) 14.3.0", ["gcc", "14"]),
        ("cc", "Apple clang version 15.0.0 (clang-1500.3.9.4)", ["clang", "15"]),
        ("os", "Debian GNU/Linux 12 (bookworm)", ["debian", "12"]),
    ],
)
def test_a_tool_is_known_by_its_kind_and_its_release(fact, text, labels):
    assert [facet.label(text) for facet in FACETS if facet.fact == fact] == labels


@pytest.mark.parametrize(
    ("first", "second", "ending"),
    [
        ({"java": "11.0.22"}, {"jdk": "21.0.2"}, "jdk=21"),
        pytest.param(
            {"python": "3.13.1"},
            {"python": "3.13.1 free-threading"},
            "python=free-threaded",
            marks=pytest.mark.full,
        ),
        ({"cc": GCC, "c++": GCC}, {"cc": CLANG, "c++": CLANG}, "cc=clang"),
        pytest.param({"cc": GCC}, {"cc": NEWER_GCC}, "cc=13", marks=pytest.mark.full),
        pytest.param({"os": "linux"}, {"os": "windows"}, "os=windows", marks=pytest.mark.full),
    ],
)
@postgresql_only_in_full
def test_toolchains_that_measure_one_commit_get_a_series_each(database, first, second, ending):
    files = [result(0, **first)], [result(0, **second)], [result(1, **second)], [result(2, **first)]
    assert names(database, *files) == ["f", f"f/{ending}", f"f/{ending}", "f"]


@postgresql_only_in_full
def test_each_toolchain_of_a_matrix_keeps_its_series_through_upgrades(database):
    days = [
        (GCC, CLANG, "3.11.2"),
        (GCC, NEWER_CLANG, "3.12.1"),
        (NEWER_GCC, NEWER_CLANG, "3.12.1"),
    ]
    files = [
        [result(day, cc=gcc, python="3.11.2"), result(day, cc=clang, python=python)]
        for day, (gcc, clang, python) in enumerate(days)
    ]
    assert names(database, *files) == ["f", "f/cc=clang"] * 3


@postgresql_only_in_full
def test_a_matrix_of_two_facts_is_parted_by_both(database):
    cells = [
        {"python": python, "os": os} for python in ("3.9", "3.12") for os in ("Linux", "Darwin")
    ]
    found = names(database, *([result(day, **cell)] for day in range(2) for cell in cells))
    assert len(set(found)) == 4 and found[:4] == found[4:]


@postgresql_only_in_full
def test_an_upgrade_goes_on_though_it_measures_the_last_commit_again(database):
    files = [result(0, cc=GCC)], [result(1, revision="r0", cc=NEWER_GCC)], [result(2, cc=NEWER_GCC)]
    assert names(database, *files) == ["f"] * 3


@postgresql_only_in_full
def test_a_dirty_tree_parts_kinds_of_compiler_but_not_releases(database):
    tried = (result(0, dirty=True, cc=compiler) for compiler in (NEWER_GCC, CLANG))
    assert names(database, [result(0, cc=GCC)], tried) == ["f", "f", "f/cc=clang"]
    assert len(read(database, results.find, revision="r0")) == 1


@postgresql_only_in_full
def test_old_commits_that_pin_an_old_toolchain_may_be_measured_late(database):
    files = []
    for day, (commit, go) in enumerate([(1, "1.21"), (3, "1.22"), (2, "1.21"), (4, "1.22")]):
        entry = result(day, go=go)
        entry.origin = replace(entry.origin, committed=START + timedelta(commit))
        files.append([entry])
    assert names(database, *files) == ["f"] * 4


def test_a_tool_that_one_side_did_not_record_is_no_cause():
    old, new = {"cc": GCC}, {"cc": NEWER_GCC, "c++": NEWER_GCC, "governor": "powersave"}
    assert list(causes.differences(old, new)) == ["cc", "governor"]


def judged(database, *, least):
    """Return the verdict on a least time of 3, after medians of 4 whose fastest calls took 2."""
    medians = list(entries("f", "a", 4 * noisy(12), statistic="median"))
    for median in medians if least else ():
        median.least = median.value / 2
    store(database, medians)
    run = store(database, entries("f", "a", [3], 12, statistic="least")).run
    comparison = lab_of(database).comparisons.with_history(
        read(database, runs.get, run), GateOptions()
    )
    return [(case.verdict, case.change and round(case.change, 1)) for case in comparison.cases]


@postgresql_only_in_full
def test_a_least_time_is_not_judged_against_medians(database):
    assert judged(database, least=False) == [("unmeasured", None)]


@postgresql_only_in_full
def test_a_least_time_is_judged_against_the_fastest_calls_that_a_file_recorded(database):
    assert judged(database, least=True) == [("regressed", 0.5)]


@postgresql_only_in_full
def test_two_statistics_make_no_change_and_no_comparison(database):
    medians = store(database, entries("f", "a", 4 * noisy(12), statistic="median"))
    means = store(database, entries("f", "a", 5 * noisy(12), 12, statistic="mean"))
    store(database, entries("f", "b", noisy(12), statistic="least"))
    lab = lab_of(database)
    assert lab.detection.search(()).changes == []
    for sides in ("runs", (str(medians.run), str(means.run))), ("nodes", ("a", "b")):
        (case,) = lab.comparisons.compare(*sides, CompareOptions()).cases
        assert case.verdict == "unmeasured" and "the mean" in case.reason


@postgresql_only_in_full
def test_a_statistic_that_is_not_on_record_continues_a_series(database):
    for day, statistic in enumerate((None, "median", None)):
        store(database, entries("f", "a", [1], day, statistic=statistic))
    assert {(row.series, row.statistic) for row in read(database, results.find, every=True)} == {
        (1, "median")
    }


@pytest.fixture
def guest(tmp_path):
    with Database(f"sqlite:///{tmp_path}/guest.db") as database:
        yield database


def restored(guest, database, *same_nodes):
    """Return each node's number of results after a restore, and what was said."""
    with guest.reading() as source, database.writing() as target:
        remarks = merge(source, target, same_nodes).remarks
    found = [row.node for row in read(database, results.find, every=True)]
    return {node: found.count(node) for node in found}, " ".join(remarks)


@pytest.mark.parametrize("cpus", [(None, None), (PLAIN, WIDE)])
@postgresql_only_in_full
def test_namesakes_stay_apart_and_a_later_export_finds_its_node(database, guest, cpus):
    store(database, entries("f", "box", [1, 1], cpu=cpus[0]))
    store(guest, entries("f", "box", [1, 2], cpu=cpus[1]))
    counts, remarks = restored(guest, database)
    assert counts == {"box": 2, "box~2": 2} and '"box~2"' in remarks
    store(guest, entries("f", "box", [2], 2, cpu=cpus[1]))
    assert restored(guest, database) == ({"box": 2, "box~2": 3}, "")
    assert restored(database, guest)[0] == {"box": 3, "box~2": 2}


@pytest.mark.parametrize(("name", "count"), [("pool", 1), ("localhost", 2)])
@postgresql_only_in_full
def test_a_chosen_name_is_one_pool_in_every_database(database, guest, name, count):
    store(database, entries("f", name, [1], cpu=PLAIN))
    store(guest, entries("f", name, [2], 1, cpu=WIDE))
    with guest.writing() as transaction:
        nodes.note_chosen_name(transaction, name)
    assert len(restored(guest, database)[0]) == count


@postgresql_only_in_full
def test_the_user_can_vouch_that_namesakes_are_one_machine(database, guest):
    store(database, entries("f", "box", [1], cpu=None))
    store(guest, entries("f", "box", [2], 1, cpu=None))
    with pytest.raises(BadInput, match='no node "bx"'):
        restored(guest, database, "bx")
    assert restored(guest, database, "box")[0] == {"box": 2}


@postgresql_only_in_full
def test_a_restore_joins_series_by_their_statistic(database, guest):
    store(database, entries("f", "a", [1]))
    timed = entries("f", "a", [2, 3], 1)
    store(
        guest,
        (
            replace(entry, statistic=name)
            for entry, name in zip(timed, ("median", "least"), strict=True)
        ),
    )
    restored(guest, database)
    found = read(database, results.find, every=True)
    assert [row.statistic for row in found] == ["median", "median", "least"]
