"""What `gate --run` makes of shards, reruns, and values that give no ratio."""

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import Metric
from benchfleet.orchestrator.model.options import CompareOptions, GateOptions
from support.histories import entries, import_file, noisy, store
from support.simulation import lab_of

ERRORS, LIKELIHOOD = Metric("value", "errors"), Metric("value", "score", "higher")


def shard(database, day, *cases, value=1.0):
    return store(database, *(entries(case, "n", [value], first=day) for case in cases)).run


def verdicts(database, run):
    return {case.case: case.verdict for case in lab_of(database).gates.judge(run).cases}


def missing(database, run):
    return [case for case, verdict in verdicts(database, run).items() if verdict == "unmeasured"]


def test_a_shard_is_held_to_its_own_cases_though_another_has_one_in_common(database):
    shard(database, 0, "a", "b", "noop")
    shard(database, 0, "c", "d", "noop", value=1.01)
    assert missing(database, shard(database, 1, "a", "b", "noop")) == []
    assert missing(database, shard(database, 1, "c", "noop", value=1.01)) == ["d"]


def test_a_case_that_moved_to_another_shard_is_not_missing(database):
    shard(database, 0, "a", "b")
    shard(database, 0, "c")
    first = shard(database, 1, "a")
    assert missing(database, first) == ["b"]
    shard(database, 1, "b", "c")
    assert missing(database, first) == []


def test_a_rerun_that_lacks_a_case_does_not_pass(database):
    shard(database, 0, "a", "b")
    for value in (1.0, 1.01):
        assert missing(database, shard(database, 1, "a", value=value)) == ["b"]
    shard(database, 1, "a", "b", value=1.02)
    assert missing(database, shard(database, 1, "a", value=1.03)) == ["b"]


def test_a_level_of_zero_or_less_is_judged_by_its_difference(database):
    def stored(errors, likelihoods, first):
        counts = entries("errors", "n", errors, first, metric=ERRORS)
        return store(database, counts, entries("fit", "n", likelihoods, first, metric=LIKELIHOOD))

    stored([500, 0, 0, 0, 0, 0, 0, 0], -100 * noisy(8), first=0)
    same, worse = stored([0], [-100], first=8).run, stored([500], [-900], first=9).run
    assert verdicts(database, same) == {"errors": "unchanged", "fit": "unchanged"}
    assert missing(database, worse) == ["errors", "fit"]
    options = CompareOptions(patterns=("errors",))
    compared = lab_of(database).comparisons.compare("runs", (str(same), str(worse)), options)
    assert [case.verdict for case in compared.cases] == ["unmeasured"]


def test_older_revisions_of_a_file_do_not_hide_the_newest(database):
    store(database, entries("a", "n", noisy(10)))
    run = store(database, entries("a", "n", [1, 1, 2], first=10)).run
    assert verdicts(database, run) == {"a": "regressed"}


def test_a_failed_repetition_counts_though_a_later_one_succeeds(database):
    shard(database, 0, "a")
    (failed,) = entries("a", "n", [1], first=1, status=Status.FAILED)
    failed.value = None
    run = store(database, [failed], entries("a", "n", [1], first=1)).run
    assert verdicts(database, run) == {"a": "broken"}


def test_a_noisy_suite_passes_while_it_looks_unchanged(database):
    def error(value, day, **options):
        run = shard(database, day, "a", value=value)
        return lab_of(database).gates.judge(run, GateOptions(**options)).error

    store(database, entries("a", "n", noisy(20, sigma=0.05)))
    assert not error(1.03, 20)
    assert error(1.03, 21, strict=True)
    assert error(1.15, 22)


def test_a_rerun_keeps_the_values_that_came_out_the_same(database, tmp_path):
    def imported(*rows, branch=None):
        (file := tmp_path / "results.csv").write_text("\n".join(["case,value,unit", *rows]))
        done = import_file(database, file, branch, node="n", revision="r1")
        return done.results, done.known

    imported("size,300,kB", "time,1.0,s", branch="feature")
    assert imported("size,300,kB", "time,1.1,s") == (2, 0)
    assert imported("other,1,s", "more,1,s") == (2, 0)
    assert imported("other,1,s", "more,1,s", "more,2,s") == (1, 2)  # This file has only grown.
