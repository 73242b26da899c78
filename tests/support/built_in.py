"""One round of built-in cases on this machine, with no coordinator around it."""

from dataclasses import replace

from benchfleet.agent.engine.messages import CaseRequest
from benchfleet.agent.engine.rules import OneReplicate
from benchfleet.agent.projects.messages import Experiment
from benchfleet.agent.projects.round import time_round
from benchfleet.agent.suites.built_in import installed_kernels, suite_case
from benchfleet.kernels import catalog
from benchfleet.orchestrator.jobs.round_results import measurement_of


def measure(node, names, timeout=180):
    """Return the round's report. Its content is a measurement of each case, in their order."""
    requests = [CaseRequest((suite_case(catalog.parse(name)),)) for name in names]
    report = time_round(node, Experiment((installed_kernels(timeout),), OneReplicate(requests)))
    timings = sorted(report.content.timings, key=lambda timing: requests.index(timing.request))
    return replace(report, content=list(map(measurement_of, timings)))
