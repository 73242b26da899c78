"""Reads a saved check of a good machine, as the figures that others have to reach."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from pydantic import ValidationError

from benchfleet.agent.errors import BadInput
from benchfleet.agent.parts.messages import Kind
from benchfleet.orchestrator.model.checks import TESTS, CheckVerdict, Finding, typical_key
from benchfleet.orchestrator.model.public import from_stored

_MOST_BYTES = 256 << 20  # A thousand nodes of 192 cores.
_ADVICE = "save one of a good machine with `benchfleet check --format json`"


def read(file: Path) -> dict[str, float]:
    try:
        with file.open("rb") as stream:
            if len(content := stream.read(_MOST_BYTES + 1)) > _MOST_BYTES:
                raise BadInput(f"{file} is over the limit of {_MOST_BYTES >> 20} MiB")
        findings = from_stored(list[Finding], json.loads(content))
        tests = [
            (finding, test, TESTS[finding.kind, test.test])
            for finding in findings
            for test in finding.tests
        ]
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
    except (ValidationError, ValueError, KeyError, RecursionError):
        raise BadInput(f"{file} is not the report of a check: {_ADVICE}") from None
    for finding in findings:
        if finding.verdict == CheckVerdict.FAULTY or finding.is_hindered:
            what = f"{finding.part} of {finding.node} is {finding.verdict} ({finding.reason})"
            raise BadInput(f"in {file}, {what}: {_ADVICE}")
    values = defaultdict(list)
    for finding, judged, test in tests:
        if judged.value and not test.is_exact:
            values[typical_key(finding.kind, judged.test, finding.role)].append(judged.value)
    if of_memory := Counter(finding.node for finding in findings if finding.kind == Kind.MEMORY):
        values[typical_key(Kind.MEMORY, "count")] = list(of_memory.values())
    if not values:
        raise BadInput(f"{file} has no figures: {_ADVICE}")
    return {key: median(of_key) for key, of_key in values.items()}
