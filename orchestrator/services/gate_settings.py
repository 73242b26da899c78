"""A gate's settings, from its base's benchfleet.toml and a user's options."""

from benchfleet.agent.projects import config
from benchfleet.orchestrator.model.options import GateOptions
from benchfleet.orchestrator.model.runs import Source
from benchfleet.orchestrator.model.verdicts import GateSettings


def settings_of(base: Source, given: GateOptions) -> GateSettings:
    """Return base's `[gate]` with the options over it, so a change cannot loosen its own check."""
    table = config.parse(base.config).gate
    on, allow = given.on or tuple(table.on), (*table.allow, *given.allow)
    return GateSettings(
        table.threshold,
        tuple(table.thresholds.items()),
        on,
        allow,
        budget=given.budget or table.budget,
        shard=given.shard,
        strict=given.strict,
        explain=table.explain if given.explain is None else given.explain,
        changed=given.changed,
    ).with_threshold(given.threshold, given.metrics)
