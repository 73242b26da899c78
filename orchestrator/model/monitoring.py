"""The figures that a monitoring system reads."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Figures:
    runs: Mapping[tuple[str, str], int]  # By kind and state.
    open_jobs: Mapping[str, int]  # By node.
    longest_wait: float  # Seconds since the open job that has waited longest had a round.
    start_waits: tuple[float, ...]  # From queueing to the first round, in the last hour.
    nodes: Mapping[str, int]  # By state.
    failed_jobs: Mapping[str, int]  # By node.
    lost_rounds: int  # Of the rounds that open jobs are at.
    open_alerts: int
    investigation_seconds: float  # In the last day.
    coordinator_is_up: bool
