"""`kind = "command"`: the wall time of a whole process."""

import re

from benchfleet.agent.projects.command_source import benchmark_files
from benchfleet.agent.projects.config import CommandSuite
from benchfleet.agent.projects.kinds.runner import Found, Runner
from benchfleet.agent.projects.messages import Listed, Observations
from benchfleet.agent.projects.tree import run


class Command(Runner[CommandSuite]):
    turns = 3

    def cases(self) -> list[Listed]:
        return self.named([Found("", "wall", "", benchmark_files(self.tree, self.suite.command))])

    def sample(self, case: Listed) -> list[float]:
        text = self.suite.command
        # A shell's own start would dilute a change.
        plain = re.fullmatch(r"[\w.-]*/[\w./-]+( +[\w./=:,+-]+)*", text)
        command = text.split() if plain else ["sh", "-ec", text]
        reply = run(self.worker, command, self.cpus, self.timeout)
        warning = "it leaves processes running, whose work is not timed"
        self.observations = Observations(warning=warning if reply["left_behind"] else None)
        return [reply["seconds"]]
