"""The build, the variants and the levels that a request comes to on one node."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.errors import BadInput
from benchfleet.agent.projects import config
from benchfleet.agent.projects.messages import NamedVariant
from benchfleet.agent.setups import ALL_VARIANTS, ending, levels_on, named_in
from benchfleet.kernels.catalog import matches
from benchfleet.kernels.vector.target import BEST_LEVEL, Target, Unsupported, split_level
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import OnNodes
from benchfleet.orchestrator.model.runs import Source


def build_on(builds: Mapping[str, str], node: Node, source: Source) -> str | None:
    build = next((text for on, text in builds.items() if selector.fits(on, node)), None)
    if builds and not build:
        raise BadInput(f"in {config.FILE} of {source.title}, no selector of build fits {node.name}")
    return build


def check_levels(asked: OnNodes) -> None:
    try:
        config.levels_of_a_project(asked.isa)
    except ValueError as error:
        raise BadInput(error) from None


def check_variants(asked: OnNodes, sources: Sequence[Source]) -> None:
    known = _declared(sources)
    if asked.variants and not known:
        raise BadInput(f"{config.FILE} has no [[variant]] table, so there is no variant to choose")
    if unknown := [name for name in asked.variants if name not in (*known, ALL_VARIANTS)]:
        raise BadInput(f'there is no variant "{unknown[0]}": use {", ".join(known)} or all')


def variants_of(
    asked: OnNodes, sources: Sequence[Source], source: Source, node: Node
) -> tuple[NamedVariant, ...]:
    """Return those of a revision's variants that the options or the patterns ask for."""
    declared, names = _declared(sources), _chosen_variants(asked, sources)
    of_patterns = [{*named_in([pattern], "variant")} & {*declared} for pattern in asked.patterns]
    if not asked.variants and of_patterns and all(of_patterns):
        names = []  # No pattern wants them, and each takes a build.
    names += [name for name in declared if any(name in named for named in of_patterns)]
    tables = (table for table in config.parse(source.config).variant if table.name in names)
    return (
        *([NamedVariant()] if "" in names else []),
        *(
            NamedVariant(
                table.name,
                build_on(table.build, node, source),
                tuple(table.install),
                table.python,
                table.env,
            )
            for table in tables
        ),
    )


def levels_of(asked: OnNodes, node: Node, others: Sequence[Node]) -> tuple[str, ...]:
    """Return a node's levels. One that it lacks is left to any of the `others` that has it."""
    of_patterns = []
    for name in named_in(asked.patterns, "isa"):
        with suppress(ValueError):  # It is a benchmark's own parameter.
            of_patterns += config.levels_of_a_project([name])
    levels = levels_on([*(asked.isa or [BEST_LEVEL]), *of_patterns], node.arch, node.features)
    return tuple(
        level
        for level in levels
        if not level or _has(node, level) or not any(_has(other, level) for other in others)
    )


def was_asked_for(case: SuiteCase, asked: OnNodes, sources: Sequence[Source], node: Node) -> bool:
    """Return whether a case's setup was. One that a pattern names is only for that pattern."""
    variant = "" if case.variant in _chosen_variants(asked, sources) else case.variant
    isa = "" if case.isa in levels_on(asked.isa, node.arch, node.features) else case.isa
    parts = [part for part in (ending(variant, ""), ending("", isa)) if part and part in case.name]
    if not parts or case.may_hide_cases:
        return True
    without = ["".join(case.name.rsplit(part, 1)) for part in parts]
    return any(
        matches(pattern, case.name) and not any(matches(pattern, name) for name in without)
        for pattern in asked.patterns
    )


def _has(node: Node, level: str) -> bool:
    try:
        return bool(Target.choose(node.arch or "", node.features, split_level(level)[0]))
    except Unsupported:
        return False


def _declared(sources: Sequence[Source]) -> list[str]:
    tables = (table for source in sources for table in config.parse(source.config).variant)
    return list(dict.fromkeys(table.name for table in tables))


def _chosen_variants(asked: OnNodes, sources: Sequence[Source]) -> list[str]:
    """Return their names. "" is the project as it is, unless only its variants have a build."""
    head = config.parse(sources[-1].config)
    only_variants_build = not (head.build or head.install) and all(
        table.build or table.install for table in head.variant
    )
    if ALL_VARIANTS in asked.variants or (
        head.variant and only_variants_build and not asked.variants
    ):
        return _declared(sources)
    return list(asked.variants) or [""]
