"""How far a gate has come on one node. It is small, since followers read it again and again."""

from dataclasses import dataclass

from benchfleet.orchestrator.model.wording import counted, duration, joined


@dataclass(frozen=True)
class GateProgress:
    decided: int
    cases: int
    budget_left: float  # Seconds.
    seconds_left: float | None = None  # An estimate, once something has been measured.
    regressed: int = 0  # Allowed regressions count neither here nor among the worst.
    worst: tuple[str, ...] = ()  # A few of those regressions, each in words.

    def __str__(self) -> str:
        return joined(self.counts, self.decided < self.cases and self._time_left)

    @property
    def counts(self) -> str:
        decided = f"{self.decided:,} of {counted(self.cases, 'case')} decided"
        return joined(decided, self.regressed and f"{self.regressed:,} regressed", by=", ")

    @property
    def _time_left(self) -> str:
        if not self.budget_left:
            return "the budget is spent"
        most = duration(self.budget_left)
        if self.seconds_left is None or duration(self.seconds_left) == most:
            return f"at most {most} left"
        return f"about {duration(self.seconds_left)} left, at most {most}"
