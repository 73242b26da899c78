"""benchfleet.toml. docs/configuration.md describes each key."""

import math
import re
import shlex
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from benchfleet.agent import spans
from benchfleet.agent.errors import BadInput
from benchfleet.agent.metrics import COUNTER, METRICS, Metric
from benchfleet.agent.projects import toml_limits
from benchfleet.agent.setups import ALL_VARIANTS, level_or_word
from benchfleet.kernels import catalog
from benchfleet.kernels.case import Threads, parse_threads

FILE = "benchfleet.toml"
MAX_BYTES = 1 << 20
MAX_COMBINATIONS = 10_000


def _read_by(reader: Any) -> BeforeValidator:
    def read(value: object) -> object:
        try:
            return reader(str(value))
        except BadInput as error:
            raise ValueError(str(error)) from None

    return BeforeValidator(read)


def _inside(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError("expected a path within the repository, relative to its root")
    return str(PurePosixPath(path))


def _one_segment(name: str) -> str:
    if any(mark in name for mark in "/*?["):
        raise ValueError("expected a name without / * ? or [")
    return name


def _words(command: str) -> str:
    shlex.split(command)  # Its ValueError says what is wrong.
    return command


def _arguments(given: object) -> object:
    """Split one string as a shell would. A lone `-k not slow` is one expression, as it looks."""
    if not isinstance(given, str):
        return given
    return [given] if re.fullmatch(r"-[km]( +[^\s'\"-][^\s'\"]*)+", given) else shlex.split(given)


def _known_metrics(names: list[str]) -> list[str]:
    if not set(names) <= set(METRICS):
        counters = "a benchmark's own go into `counters`"
        raise ValueError(f"expected some of {', '.join(METRICS)}; {counters}")
    return names


def _with_direction(given: object) -> object:
    return {"better": given} if isinstance(given, str) else given


def _one_or_more(given: object) -> object:
    return [given] if isinstance(given, str) else given


def _split_at_commas(given: object) -> object:
    return given.split(",") if isinstance(given, str) else given


def _variant_name(name: str) -> str:
    if name == ALL_VARIANTS or not re.fullmatch(r"[\w.+-]+", name):
        raise ValueError(f'expected letters, digits and . _ + -, and not "{ALL_VARIANTS}"')
    return name


def levels_of_a_project(names: Sequence[str]) -> list[str]:
    """Return levels in their one spelling. Raise ValueError for one that cannot be set."""
    levels = list(map(level_or_word, names))
    if any(level.startswith("scalar") for level in levels):
        raise ValueError(
            "only the built-in suites have the level scalar, since any program may use SSE2 or "
            "NEON: build a [[variant]] without vector code"
        )
    return levels


def _built_in(pattern: str) -> str:
    catalog.select([pattern], cores=1)  # So does this one.
    return pattern


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, pattern=r"^[^\x00]*$")]
Name = Annotated[Text, StringConstraints(max_length=100)]
Seconds = Annotated[float, _read_by(spans.seconds), Field(gt=0)]
Share = Annotated[float, _read_by(spans.share)]
Texts = Annotated[list[Text], BeforeValidator(_one_or_more)]
Arguments = Annotated[list[Text], BeforeValidator(_arguments)]
Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")]
Variables = dict[Identifier, Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]]
Inside = Annotated[Text, AfterValidator(_inside)]
CommaSeparated = Annotated[list[Text], BeforeValidator(_split_at_commas)]
# By selector. A plain command is for every node.
Build = Annotated[
    dict[str, Text], BeforeValidator(lambda text: {"": text} if isinstance(text, str) else text)
]
ThreadCount = Annotated[Threads, _read_by(parse_threads)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class OwnCounter(_Table):
    """A number that a benchmark reports beside its time."""

    better: Literal["lower", "higher"]
    unit: Name = "1"
    threshold: Share | None = None


class AnySuite(_Table):
    kind: str
    name: Annotated[Name, AfterValidator(_one_segment)]
    on: str = ""
    env: Variables = {}
    timeout: Seconds | None = None
    threads: ThreadCount = 1
    metrics: Annotated[Texts, AfterValidator(_known_metrics)] = []
    counters: dict[Name, Annotated[OwnCounter, BeforeValidator(_with_direction)]] = {}
    better: dict[Text, Literal["lower", "higher"]] = {}  # By pattern, for a case's first metric.

    def directed(self, case: str, metric: Metric) -> Metric:
        """Return a case's first metric, with the direction of the longest pattern that matches."""
        patterns = [pattern for pattern in self.better if catalog.matches(pattern, case)]
        return replace(metric, better=self.better[max(patterns, key=len)]) if patterns else metric

    def counter_metrics(self) -> list[Metric]:
        return [
            Metric(name, counter.unit, counter.better, threshold=counter.threshold).taken_from(
                COUNTER
            )
            for name, counter in self.counters.items()
        ]


class GoogleBenchmarkSuite(AnySuite):
    kind: Literal["google-benchmark"]
    command: Annotated[Text, AfterValidator(_words)]


class CriterionSuite(AnySuite):
    kind: Literal["criterion"]
    path: Inside = "."
    args: Arguments = []  # For `cargo bench`.
    threads: ThreadCount = "all"


class GoSuite(AnySuite):
    kind: Literal["go"]
    path: Inside = "."
    packages: Texts = ["./..."]
    args: Arguments = []  # For `go test -c`.
    threads: ThreadCount = "all"


class Catch2Suite(AnySuite):
    kind: Literal["catch2"]
    command: Annotated[Text, AfterValidator(_words)]
    threads: ThreadCount = "all"


class InterpretedSuite(AnySuite):
    path: Inside = "benchmarks"
    python: Text | None = None


class PythonSuite(InterpretedSuite):
    kind: Literal["python"]


class AsvSuite(InterpretedSuite):
    kind: Literal["asv"]


class PytestSuite(InterpretedSuite):
    kind: Literal["pytest"]
    path: Inside = "tests"
    args: Arguments = []


class CommandSuite(AnySuite):
    kind: Literal["command"]
    command: Text | None = None
    commands: dict[Name, Text] = {}
    parameters: dict[Identifier, Annotated[list[str], Field(min_length=1)]] = {}
    prepare: Text | None = None
    threads: ThreadCount = "all"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.command) == bool(self.commands):
            raise ValueError("expected either command or commands")
        texts = " ".join([self.command or "", *self.commands.values(), self.prepare or ""])
        if unused := [name for name in self.parameters if f"{{{name}}}" not in texts]:
            raise ValueError(f"no command has {{{unused[0]}}}, where its parameter would go")
        if math.prod(map(len, self.parameters.values())) > MAX_COMBINATIONS:
            raise ValueError(f"the parameters have over {MAX_COMBINATIONS:,} combinations")
        return self


class ReportSuite(AnySuite):
    kind: Literal["report"]
    command: Text
    threads: ThreadCount = "all"
    timeout: Seconds | None = 1800  # It runs a whole suite.


class BuiltInSuite(AnySuite):
    kind: Literal["built-in"]
    cases: list[Annotated[Text, AfterValidator(_built_in)]]


Suite = (
    GoogleBenchmarkSuite
    | PythonSuite
    | PytestSuite
    | AsvSuite
    | CriterionSuite
    | GoSuite
    | Catch2Suite
    | CommandSuite
    | ReportSuite
    | BuiltInSuite
)


class Variant(_Table):
    """Another way to build and run the project. Its `env` goes over the others."""

    name: Annotated[Name, AfterValidator(_variant_name)]
    build: Build = {}
    install: Texts = []
    python: Text | None = None
    env: Variables = {}


class Gate(_Table):
    isa: Annotated[CommaSeparated, AfterValidator(levels_of_a_project)] = []
    variant: CommaSeparated = []
    threshold: Share = 0.02
    thresholds: dict[str, Share] = {}
    on: Texts = []
    allow: Texts = []
    budget: Seconds | None = None
    explain: Annotated[int, Field(ge=0)] = 3


class Config(_Table):
    project: Name
    branch: Name | None = None
    build: Build = {}
    install: Texts = []  # Lines of a requirements file, for each revision's own environment.
    build_timeout: Seconds = 1800
    env: Variables = {}
    suite: Annotated[list[Annotated[Suite, Field(discriminator="kind")]], Field(min_length=1)]
    variant: list[Variant] = []
    gate: Gate = Gate()


def decode(data: bytes, where: str = FILE) -> str:
    if len(data) > MAX_BYTES:
        raise BadInput(f"{where} is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeError:
        raise BadInput(f"{where} is not UTF-8 text: save it as that") from None


@lru_cache(maxsize=64)
def parse(text: str, where: str = FILE) -> Config:
    toml_limits.check_size(text, where)
    try:
        config = Config.model_validate(tomllib.loads(text))
    except ValidationError as error:
        faults = (f"{where}: {_explain(fault)}" for fault in error.errors()[:10])
        raise BadInput("\n".join(faults)) from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{where} is not valid TOML: {error}") from None
    for key, tables in (("suite", config.suite), ("variant", config.variant)):
        for name, count in Counter(table.name for table in tables).items():
            if count > 1:
                raise BadInput(f'{where}: {key}.name: two {key}s are named "{name}"')
    variants = [ALL_VARIANTS, *(variant.name for variant in config.variant)]
    if unknown := [name for name in config.gate.variant if name not in variants]:
        raise BadInput(f'{where}: gate.variant: no [[variant]] is named "{unknown[0]}"')
    return config


_KINDS = {kind.model_fields["kind"].annotation.__args__[0]: kind for kind in Suite.__args__}
_EXPECTED = {
    "list_type": "expected a list; a suite is written [[suite]], and a variant [[variant]]",
    "model_type": "expected a table",
    "model_attributes_type": "expected a table",
    "dict_type": "expected a table",
    "string_type": "expected text in quotes",
    "string_too_short": "expected some text",
    "too_short": "expected at least one",
    "missing": "this key is needed",
}


def _explain(error: Any) -> str:
    path = list(error["loc"])
    table: Any = {"gate": Gate, "variant": Variant}.get(path[0], Config)
    if path[0] == "suite" and path[2:] and path[2] in _KINDS:
        table = _KINDS[path.pop(2)]
    if error["type"].startswith("union_tag"):
        path, expected = [*path, "kind"], f"expected one of {', '.join(_KINDS)}"
    elif error["type"] == "extra_forbidden":
        owner = OwnCounter if "counters" in path[2:3] and path[3:] else table
        keys = list((Config if len(path) == 1 else owner).model_fields)
        close = get_close_matches(path[-1].lower(), keys, n=1)
        expected = f'did you mean "{close[0]}"?' if close else f"expected one of {', '.join(keys)}"
        expected = f"unknown key; {expected}"
    else:
        expected = _EXPECTED.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    key = "".join(f"[{key + 1}]" if isinstance(key, int) else key and f".{key}" for key in path)
    return f"{key.lstrip('.')}: {expected}"
