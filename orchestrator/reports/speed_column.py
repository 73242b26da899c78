"""The column that marks a sheet as one of speed ratios."""

from benchfleet.orchestrator.reports.sheet import Column


class SpeedColumn(Column):
    """Shows each row's `value`, which is a ratio of speeds: above 1 is faster.

    A row's `low` and `high`, if it has them, are ratios too. Other sheets use the same names for
    seconds or for changes, so only a sheet with this column is drawn with bars.
    """
