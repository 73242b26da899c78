"""What the coordinator asks of a node for a project, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.engine.rules import OneReplicate, StoppingRule
from benchfleet.agent.measure.messages import CASE_TIMEOUT

if TYPE_CHECKING:
    from benchfleet.agent.projects.config import Suite


@dataclass(frozen=True)
class NamedVariant:
    """What a `[[variant]]` changes, on one node. The one without a name changes nothing."""

    name: str = ""
    build: str | None = None
    install: tuple[str, ...] = ()
    python: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe:
    """One revision, with what its benchfleet.toml says for one node."""

    project: str
    title: str  # For messages.
    snapshot: str | None  # None for the kernels that a node has: there is nothing to build.
    build: str | None
    build_timeout: float
    env: Mapping[str, str]
    suites: "tuple[Suite, ...]"
    case_timeout: float = CASE_TIMEOUT  # For a suite that gives none.
    checkout: str = ""  # Where the user has the repository. No module may come from there.
    install: tuple[str, ...] = ()
    tag: str | None = None  # The latest that names a version.
    archive: bytes | None = field(default=None, repr=False)  # Unless the node should have it.
    build_label: str = ""
    commit: str | None = None  # That it is, or that the working tree is on.
    variants: tuple[NamedVariant, ...] = (NamedVariant(),)
    levels: tuple[str, ...] = ("",)  # At which each variant runs. "" leaves that to the CPU.

    def as_variant(self, variant: NamedVariant) -> "Recipe":
        if not variant.name:
            return self
        python = {"python": None} if variant.python else {}
        suites = (
            suite.model_copy(update={"env": {**suite.env, **variant.env}, **python})
            for suite in self.suites
        )
        return replace(
            self,
            title=f"{self.title} as {variant.name}",
            build=variant.build or self.build,
            install=variant.install or self.install,
            env={**self.env, **variant.env},
            suites=tuple(suites),
        )


class Step(Protocol):
    """Runs one command of a build, in the tree. With `read`, it returns what that printed."""

    def __call__(self, command: Sequence[str], *, read: bool = False) -> str: ...


@dataclass(frozen=True)
class Listing:
    sides: tuple[tuple[SuiteCase, ...], ...] = ()
    failure: str | None = None  # Of a build.
    has_edits: bool = False  # The sides differ in the code of some function.


@dataclass(frozen=True)
class Experiment:
    """Variants, and the rule that says which of their cases to measure, and for how long."""

    recipes: tuple[Recipe, ...]
    rule: StoppingRule = field(default_factory=lambda: OneReplicate(()))
