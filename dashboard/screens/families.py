"""Families of cases, which differ only in size and settings and so fit in one chart."""

from collections.abc import Iterable

from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Series
from benchfleet.orchestrator.model.verdicts import CaseVerdict
from benchfleet.orchestrator.model.wording import natural_order


def family_of(series: Series | CaseVerdict) -> str:
    """Return a built-in case's name up to its size, or the first part of any other."""
    depth = (3 if "dtype" in series.params else 2) if series.project == BUILT_IN else 1
    return "/".join(series.case.split("/")[:depth])


def families(found: Iterable[Series | CaseVerdict]) -> list[str]:
    return sorted(set(map(family_of, found)), key=natural_order)
