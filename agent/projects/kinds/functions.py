"""`kind = "python"`: bench_* functions in bench_*.py files."""

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.config import PythonSuite
from benchfleet.agent.projects.kinds.interpreted import Interpreted
from benchfleet.agent.projects.messages import Listed


class Functions(Interpreted[PythonSuite]):
    def program(self) -> list[str]:
        return ["functions", self.tree.recipe.checkout]

    def cases(self) -> list[Listed]:
        top = self.tree.folder / self.suite.path
        files = [top] if top.is_file() else sorted(top.rglob("bench_*.py"))
        files = [it for it in files if "site-packages" not in it.relative_to(top).parts]
        if not files:
            raise Refused(Status.FAILED, f'there is no bench_*.py in "{self.suite.path}"')
        found, broken = [], []
        for file in files:
            path = file.relative_to(self.tree.folder)
            stem = file.stem if file == top else str(file.relative_to(top).with_suffix(""))
            try:
                names = self.worker.ask("list", self.timeout, file=str(path))["cases"]
                found += [(stem, name, f"{path}::{name}") for name in names]
            except Refused as error:
                broken.append(self.unlisted(f"{stem}.py", error))
        return [*self.named(found), *broken]
