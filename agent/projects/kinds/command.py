"""`kind = "command"`: the wall time of a whole process, and its peak memory."""

import json
import re
from dataclasses import replace

from benchfleet.agent.measure.messages import Measurement
from benchfleet.agent.metrics import MEMORY, TIME, Metric
from benchfleet.agent.projects.command_source import benchmark_files
from benchfleet.agent.projects.config import CommandSuite
from benchfleet.agent.projects.kinds.runner import Found, Runner
from benchfleet.agent.projects.messages import SuiteCase
from benchfleet.agent.projects.tree import run


class Command(Runner[CommandSuite]):
    turns = 3
    metrics = (TIME, MEMORY)

    def cases(self) -> list[SuiteCase]:
        return self.named([Found("", "wall", "", benchmark_files(self.tree, self.suite.command))])

    def prepare(self, case: SuiteCase) -> None:
        self.observed = Measurement()

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        text = self.suite.command
        # A shell's own start would dilute a change.
        plain = re.fullmatch(r"[\w.-]*/[\w./-]+( +[\w./=:,+-]+)*", text)
        command = text.split() if plain else ["sh", "-ec", text]
        if metric == MEMORY:
            reply = self.worker.ask("usage", self.timeout, command=command, cpus=self.cpus)
            attachments = {"resource-usage.json": json.dumps(reply["usage"], indent=2).encode()}
            self.observed = replace(self.observed, attachments=attachments)
        else:
            reply = run(self.worker, command, self.cpus, self.timeout)
        if reply["left_behind"]:
            warning = "it leaves processes running, whose work is not measured"
            self.observed = replace(self.observed, reason=warning)
        return [reply["peak_bytes" if metric == MEMORY else "seconds"]]
