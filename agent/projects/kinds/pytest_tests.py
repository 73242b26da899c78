"""`kind = "pytest"`: tests that use pytest-benchmark's fixture."""

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.config import PytestSuite
from benchfleet.agent.projects.kinds.interpreted import Interpreted
from benchfleet.agent.projects.messages import Listed


class PytestTests(Interpreted[PytestSuite]):
    def program(self) -> list[str]:
        files = sorted({case.address.partition("::")[0] for case in self._pass})
        targets = files or [self.suite.path]
        return ["pytest_tests", self.tree.recipe.checkout, *self.suite.args, "--", *targets]

    def cases(self) -> list[Listed]:
        reply = self.worker.ask("list", self.timeout)
        broken = [
            self.unlisted(file, Refused(Status.FAILED, reason))
            for file, reason in reply["troubles"].items()
        ]
        if not (reply["cases"] or broken):
            raise Refused(Status.FAILED, f'no test in "{self.suite.path}" takes `benchmark`')
        return [*self.named([("", name, name) for name in reply["cases"]]), *broken]
