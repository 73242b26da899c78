"""Directions, intervals and remarks of an import; its lock; and what its caller may change."""

import json
from dataclasses import replace

import pytest

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import read as formats
from benchfleet.agent.formats.entry import Entry, KnownCpu, Origin, Remark
from benchfleet.agent.metrics import ALL, Metric
from benchfleet.orchestrator.model import intervals
from benchfleet.orchestrator.model.access import Caller, Scope
from benchfleet.orchestrator.model.directions import DirectionRules
from benchfleet.orchestrator.model.options import CompareOptions, ImportOptions, ImportOrigin
from benchfleet.orchestrator.services import imports
from benchfleet.orchestrator.services.guarded import GuardedLab
from benchfleet.orchestrator.services.reading import Remarks
from benchfleet.orchestrator.services.uploads import Importer, Upload
from benchfleet.orchestrator.store import nodes, results
from benchfleet.orchestrator.store.database import Database
from support.histories import PLAIN, entries, noisy, store
from support.marks import postgresql_only_in_full
from support.simulation import lab_of, machine, read


@pytest.fixture
def load(database):
    def load(text, *better, lab=None, here=False, **origin):
        options, importer = ImportOptions(better=better, here=here), Importer("host", cpu=PLAIN)
        given = Upload("file", None), ImportOrigin(**origin), options, importer
        return (lab or lab_of(database)).imports.add_upload(text.encode(), *given)

    return load


def scores(node, better=""):
    rows = (
        f"score,{value},points,r{day},{node},{better}\n"
        for day, value in enumerate(noisy(20, at10=0.3))
    )
    return "case,value,unit,revision,node,better\n" + "".join(rows)


def kinds(database):
    return {change.kind for alert in lab_of(database).alerts.find() for change in alert.changes}


@postgresql_only_in_full
def test_a_direction_that_becomes_known_is_applied_to_every_nodes_changes(database, load):
    assert load(scores("a")).undirected == 1
    assert kinds(database) == {"regression"}
    assert load(scores("b", "higher")).redirected == 1
    assert kinds(database) == {"improvement"}
    assert load(scores("c")).undirected == 0
    with pytest.raises(BadInput, match="--better PATTERN=lower"):
        load(scores("d", "lower"))


@postgresql_only_in_full
def test_a_setting_corrects_an_earlier_import_and_outlasts_later_files(database, load):
    load(scores("a", "lower"))
    assert "applies to none" in load(scores("a", "lower"), "higher").note
    done = load(scores("a", "lower"), "sc*=higher")
    assert (done.results, done.redirected) == (0, 1)
    load(scores("b", "lower"))
    assert kinds(database) == {"improvement"}


@postgresql_only_in_full
def test_a_setting_that_is_only_being_tried_changes_no_known_direction(database):
    store(database, entries("f", "a", [1]))
    (tried,) = entries("f", "a", [2], 1, metric=Metric("time", "s", "higher"), better_is_set=True)
    store(database, [replace(tried, origin=replace(tried.origin, dirty=True))])
    assert [row.metric.better for row in read(database, results.find, every=True)] == ["lower"] * 2


def test_rules_direct_first_metrics_by_case_and_further_ones_by_name():
    rules = DirectionRules(["lower", "a/*=higher", "a/n=1=lower", "hits=higher"])

    def better(case, name, direction="unknown"):
        return rules.applied(Entry(case, metric=Metric(name, "1", direction))).metric.better

    assert [better("a/b", "value", "lower"), better("a/n=1", "value")] == ["higher", "lower"]
    assert [better("b", "value"), better("c", "value", "higher")] == ["lower", "higher"]
    assert [better("b", "hits, counter"), better("a/b", "memory", "lower")] == ["higher", "lower"]
    for bad in (["up"], ["a=higher", "a=lower"]):
        with pytest.raises(BadInput, match="--better"):
            DirectionRules(bad)


@postgresql_only_in_full
def test_a_unit_that_was_not_known_for_a_time_goes_on_taking_results(database):
    store(database, entries("f", "a", [2], metric=Metric("value", "min/op")))
    store(database, entries("f", "a", [180], 1))
    assert [row.value for row in read(database, results.find, metrics=[ALL], every=True)] == [2, 3]


@postgresql_only_in_full
def test_a_file_that_an_earlier_version_misread_is_corrected_when_it_comes_again(database, load):
    text = "case,value,unit,time\nf,3,s,2026-03-01\n"
    with pytest.MonkeyPatch.context() as earlier_version:
        earlier_version.setattr(imports, "READING", 0)
        earlier_version.setattr(formats, "entries", lambda *_: [Entry("f", value=30)])
        load(text)
    assert [load(text).corrected, load(text).corrected] == [1, 0]
    assert [row.value for row in read(database, results.find, every=True)] == [3]


@postgresql_only_in_full
def test_two_cpus_in_one_file_are_two_series_and_no_new_cpu(database, load):
    load(json.dumps([{"case": "f", "value": 1, "unit": "s", "cpu": cpu} for cpu in "ab"]))
    assert [row.cpu for row in read(database, results.find)] == ["a", "b"] and not kinds(database)


@postgresql_only_in_full
def test_imported_intervals_decide_a_comparison_of_nodes(database, load):
    rounds = [1, 1.01, 0.98, 1.02, 0.99]
    high = intervals.interval_ratio(intervals.margin(rounds))
    low = 1 / high
    rows = [
        {"case": "f", "node": node, "unit": "s", "rounds": 5, "measured_at": "2026-03-01"}
        | {"value": scale, "low": low * scale, "high": high * scale}
        for node, scale in (("fast", 1), ("slow", 2))
    ]
    load(json.dumps([row | {"low": None, "rounds": 0} for row in rows]))
    assert load(json.dumps(rows)).corrected == 2
    fast, _ = read(database, results.find)
    assert (fast.rounds, fast.round_values, fast.statistic) == (5, (), "least")
    assert (fast.low, fast.high) == pytest.approx((low, high))
    assert intervals.error_of(fast) == pytest.approx(intervals.standard_error(rounds))
    comparison = lab_of(database).comparisons.compare("nodes", ("fast", "slow"), CompareOptions())
    assert [case.verdict for case in comparison.cases] == ["regressed"]


@postgresql_only_in_full
def test_an_option_may_not_merge_what_a_file_keeps_apart(load):
    def rows(*differences):
        return json.dumps([{"case": "f", "value": 1, "unit": "s"} | more for more in differences])

    for text, option in (
        (rows({"revision": "a"}, {"revision": "b"}), {"revision": "c"}),
        (rows({"node": "a"}, {"node": "b"}), {"node": "c"}),
        (rows({"cpu": "a"}, {"cpu": "b"}), {"here": True}),
    ):
        with pytest.raises(BadInput, match=f"--{next(iter(option))} would merge"):
            load(text, **option)
    pool = rows({"node": "a", "revision": "1"}, {"node": "b", "revision": "2"})
    assert load(pool, node="pool").results == 2


@postgresql_only_in_full
def test_failures_and_hidden_remarks_are_counted(load):
    done = load("case,value,unit,status\na,1,s,ok\nb,,s,failed\nc,,s,timeout\nd,,s,skipped\n")
    assert (done.failed, done.note) == (2, "2 failed; 1 were skipped")
    remarks = Remarks()
    for number in [*range(30), 7]:
        remarks.add(Remark(str(number)))
    assert remarks.shown() == [*"01234", "20 more remarks", *map(str, range(25, 30))]


@postgresql_only_in_full
def test_an_upload_is_read_while_others_can_write(database, load, monkeypatch):
    def reading_slowly(*arguments):
        with Database(database.url.render_as_string(hide_password=False)) as other:
            store(other, entries("meanwhile", "a", [1]))
        yield Entry("f", Origin(), 1)

    monkeypatch.setattr(formats, "entries", reading_slowly)
    load("text", lab=GuardedLab(lab_of(database), Caller("token ci", Scope.REPORT)))
    assert {row.case for row in read(database, results.find)} == {"meanwhile", "f"}


@postgresql_only_in_full
def test_a_token_for_one_project_changes_nothing_that_others_use(database, load):
    probed = machine()
    store(database, entries("f", "theirs", [1]))
    with database.writing() as transaction:
        nodes.register(transaction, "probed", probed)
    before = read(database, nodes.list_nodes)
    lab = GuardedLab(lab_of(database), Caller("token ci", Scope.REPORT, ("mine",)))
    for node, cpu in (("theirs", "other"), ("new", PLAIN.key), ("new", probed.cpu.key)):
        row = {"case": "f", "value": 1, "unit": "s", "cpu": cpu, "features": ["sve"]}
        load(json.dumps([row]), lab=lab, project="mine", node=node)
    assert [node for node in read(database, nodes.list_nodes) if node.name != "new"] == before


@postgresql_only_in_full
def test_a_probe_overrules_what_a_file_said_of_its_cpu(database):
    probed = machine()
    store(database, entries("f", "a", [1], cpu=KnownCpu(probed.cpu.key, "mips", "Wrong", ("sve",))))
    with database.writing() as transaction:
        nodes.register(transaction, "b", probed)
    node = read(database, nodes.get, "b")
    assert (node.cpu_name, node.arch, node.features) == (
        probed.cpu.name,
        probed.cpu.arch,
        set(probed.cpu.features),
    )
