"""Reading a result file as an import does, with its remarks."""

import json
from typing import NamedTuple

from benchfleet.agent.formats import read
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.formats.spelling import Spelling


class Reading(NamedTuple):
    entries: list
    remarks: list

    @property
    def said(self):
        return "\n".join(remark.text for remark in self.remarks)

    @property
    def outcomes(self):
        """Each case's value, or else its status. A further metric's name follows the case's."""
        return {
            entry.case if entry.metric.is_first else f"{entry.case} ({entry.metric.short_name})": (
                entry.status if entry.value is None else entry.value
            )
            for entry in self.entries
        }


def read_path(path):
    remarks = []
    with explained(path):
        return Reading(list(read.entries(path, Spelling(), remarks.append)), remarks)


def read_content(folder, content):
    """Read a text, or any other value as JSON."""
    text = content if isinstance(content, str) else json.dumps(content)
    (path := folder / "results").write_bytes(text.encode())
    return read_path(path)
