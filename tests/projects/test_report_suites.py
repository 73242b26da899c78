"""How a `report` suite turns a file's failures, further metrics and remarks into cases."""

from types import SimpleNamespace

import pytest

from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.config import ReportSuite
from benchfleet.agent.suites import report


@pytest.fixture
def runner_of(tmp_path, monkeypatch):
    """Return a runner whose command prints a text, without starting a worker."""

    def make(text):
        def run(*arguments):
            arguments[-1].write_text(text)
            return {}

        monkeypatch.setattr(report, "run", run)
        monkeypatch.setattr(report.Report, "worker", None)
        tree = SimpleNamespace(scratch=tmp_path, folder=tmp_path, cpus=(0,), target=None)
        return report.Report(tree, ReportSuite(name="r", kind="report", command="true"))

    return make


def test_a_panic_fails_its_case_and_a_line_that_is_not_read_is_listed(runner_of):
    text = "BM_x 1 ns 1 ns 5\nBenchmarkA-8 \t 1\t 2 ns/op\nBenchmarkB-8 \tpanic: no\nFAIL\n"
    runner = runner_of(text)
    measured, crashed, remarks = runner.cases()
    assert runner.sample(measured, measured.metrics[0]) == [pytest.approx(2e-9)]
    assert '"BenchmarkB" failed' in runner.observed.reason
    with pytest.raises(Refused, match="panic: no") as refusal:
        runner.sample(crashed, crashed.metrics[0])
    assert refusal.value.status == "failed"
    assert remarks.status == "skipped" and "BM_x" in remarks.reason


def test_each_named_measure_is_a_case_whatever_others_there_are(runner_of):
    cases = runner_of('{"a": {"latency": {"value": 1}, "rows": {"value": 2}}}').cases()
    assert [(case.name, case.metrics[0].name) for case in cases] == [
        ("r/a", "time"),
        ("r/a/rows", "value"),
    ]
    assert [case.name for case in runner_of('{"a": {"rows": {"value": 2}}}').cases()] == [
        "r/a/rows"
    ]
