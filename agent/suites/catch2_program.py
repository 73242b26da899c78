"""Lists and runs the tests of a Catch2 program, with the arguments that its suite gives."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from xml.etree import ElementTree

from benchfleet.agent.builds.tree import run
from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import catch2
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.suites.runner import Runner

# Options with a value, which benchfleet sets itself. Catch2 refuses one that is given twice.
_OURS = re.compile(
    r"-[or]|--(out|reporter|order|benchmark-(samples|resamples|warmup-time|confidence-interval))"
)
_OUR_FLAGS = re.compile(r"-[#a]|--(filenames-as-tags|abort|benchmark-no-analysis|skip-benchmarks)")
_CHOOSING = re.compile(r"-f|--(input-file|shard-(count|index))")  # They choose among the tests.
_OTHERS_WITH_A_VALUE = re.compile(
    r"-[nxwdDcvgp]|--(name|abortx|warn|durations|min-duration|section|verbosity|rng-seed|use-colour"
    r"|colour-mode|wait-for-keypress|generator-index|path-filter|premature-exit-guard-file)"
)
_FLAGS = re.compile(r"-[sbei]|--(success|break|nothrow|invisibles|allow-running-no-tests)")
_NAMES_ONLY = "--list-test-names-only"


class Arguments(NamedTuple):
    filters: list[str]  # Which tests to run.
    options: list[str]  # How to run them.

    @classmethod
    def of(cls, words: Sequence[str]) -> "Arguments":
        filters, options, rest = list[str](), list[str](), list(words)
        while rest:
            word = rest.pop(0)
            name, has_value, _ = word.partition("=")
            if not word.startswith("-"):
                filters.append(word)
            elif not _OUR_FLAGS.fullmatch(word):
                # An option that is the program's own takes the next word, unless that is a tag.
                known = any(
                    options.fullmatch(name) for options in (_OURS, _CHOOSING, _OTHERS_WITH_A_VALUE)
                )
                plain = bool(rest) and not (
                    _FLAGS.fullmatch(name) or rest[0].startswith(("-", "[", "~"))
                )
                value = [rest.pop(0)] if rest and not has_value and (known or plain) else []
                if not _OURS.fullmatch(name):
                    (filters if _CHOOSING.fullmatch(name) else options).extend([word, *value])
        return cls(filters, options)


class Report(NamedTuple):
    results: list[catch2.Result]
    tests: dict[str, str | None]  # Each that ran, with its message if it skipped itself.
    first_calls: list[float]  # By a result's position: seconds, or 0 if it was not slow.

    def first_call(self, result: catch2.Result) -> float:
        return self.first_calls[result.position] if result.position >= 0 else 0


class Program:
    def __init__(
        self,
        runner: Runner[Any],
        path: str,
        arguments: Arguments,
        under: Sequence[str] = (),
        output: str = "catch2.xml",
    ) -> None:
        """`under` begins each command that runs tests."""
        self._runner, self.path, self._arguments, self._under = runner, path, arguments, under
        self.output = runner.scratch / output

    @cached_property
    def _is_version_2(self) -> bool:
        return bool(re.search(r"version: +2\.", self._printed("--libidentify")))

    def tests(self, tags: Sequence[str]) -> tuple[list[str], list[str]]:
        """Return the tests with any of these tags: those that the suite chooses, and the others."""
        tagged, filters = self._list(",".join(tags)), self._arguments.filters
        # The star keeps hidden tests in, as most benchmarks are, where a filter only excludes.
        star = ["*"] if filters and filters[0].startswith(("~", "exclude:", "--shard")) else []
        chosen = set(self._list(*star, *filters) if filters else tagged)
        return [test for test in tagged if test in chosen], sorted({*tagged} - chosen)

    def _list(self, *filters: str) -> list[str]:
        if self._is_version_2:
            banner = self._printed("[benchfleet-no-test]", _NAMES_ONLY).splitlines()
            lines = self._printed(*filters, "-#", _NAMES_ONLY).splitlines()
            return [re.sub(r'^"(#.*)"$', r"\1", line) for line in lines if line not in banner]
        printed = self._printed(*filters, "-#", "--list-tests", "--reporter=xml", "--order=decl")
        start, end = printed.find("<MatchingTests"), printed.rfind(">") + 1
        try:
            listed = ElementTree.fromstring(printed[start:end]).iterfind("TestCase/Name")
        except ElementTree.ParseError:
            raise Refused(Status.FAILED, "it does not list its tests as Catch2 does") from None
        return [name.text or "" for name in listed]

    def _printed(self, *words: str) -> str:
        command, runner = [self.path, *words, *self._arguments.options], self._runner
        try:
            run(runner.worker, command, runner.cpus, runner.timeout, self.output)
        except Refused as error:
            # Version 2 exits with the number of tests that it lists.
            if _NAMES_ONLY not in words or error.status != Status.FAILED or not self._text():
                raise
        return self._text()

    def _text(self) -> str:
        return self.output.read_text(errors="replace")

    def command(self, tests: Iterable[str], samples: int, warm_up_ms: int = 0) -> list[str]:
        quick = [f"--benchmark-samples={samples}", f"--benchmark-warmup-time={warm_up_ms}"]
        names = ",".join(f'"{escaped(test)}"' for test in dict.fromkeys(tests))
        ours = ["--reporter=xml", "--order=decl", "--benchmark-no-analysis", *quick]
        return [*self._under, self.path, names, *self._arguments.options, *ours]

    def writing(self, command: Sequence[str]) -> list[str]:
        """Return a command that writes its report to `output`, and forget the last report."""
        self.output.unlink(missing_ok=True)
        return [*command, f"--out={self.output}"]

    def run(self, command: Sequence[str], timeout: float) -> Report:
        """Run tests. A failure among them is in the results, unless it cut the output short."""
        try:
            run(self._runner.worker, self.writing(command), self._runner.cpus, timeout)
        except Refused as error:
            return self.report(error)
        return self.report(None)

    def report(self, failure: Refused | None) -> Report:
        """Return the last report. Without one, raise the failure of its process."""
        with suppress(BadInput, OSError, ElementTree.ParseError):
            text = self._text()
            return _report(ElementTree.fromstring(text), catch2.results(text)[1])
        raise failure or Refused(Status.FAILED, "it ended before it had written Catch2's report")


def _report(root: ElementTree.Element, results: list[catch2.Result]) -> Report:
    tests = {test.get("name", ""): test.findtext(".//Skip") for test in root.iter("TestCase")}
    # With one call in a sample, the estimate of all samples comes from the first call alone.
    first_calls = [
        float(element.get("estimatedDuration", 0)) * 1e-9 / int(element.get("samples", 1))
        if element.get("iterations") == "1"
        else 0
        for element in root.iter("BenchmarkResults")
    ]
    return Report(results, tests, first_calls)


def checked(result: catch2.Result | None) -> catch2.Result:
    if not result or result.failure:
        raise Refused(Status.FAILED, (result and result.failure) or "its test no longer runs it")
    return result


def escaped(text: str) -> str:
    return re.sub(r'[][\\,"~]', r"\\\g<0>", text)
