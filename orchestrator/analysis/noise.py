"""Whether a round was disturbed. Speed plays no part, so a slowdown never looks like noise."""

from collections.abc import Sequence
from statistics import quantiles

from benchfleet.agent.measure.messages import Noise

ENOUGH_PAST = 10  # Rounds, before a node is judged by its own past.
PAST_ROUNDS = 100  # The most that are used for that.
_MARGIN = 2  # Times the level that nine in ten of its rounds stay under.

# Each sign of noise: the level under which it never counts, and how it reads.
_SIGNS = {
    "load": (0.25, "other processes made a load of {:.0%}"),
    "steal": (0.10, "the hypervisor took {:.0%} of the CPUs"),
    "clock_drop": (0.40, "the clock fell by {:.0%}"),
    "jitter": (0.15, "samples scattered by {:.0%}"),
}


def warning_for(noise: Noise, past: Sequence[Noise]) -> str | None:
    """Say what was unusual about a round, if anything was."""
    for sign, (floor, wording) in _SIGNS.items():
        level = getattr(noise, sign)
        if len(past) >= ENOUGH_PAST:
            usual = quantiles((getattr(old, sign) for old in past), n=10, method="inclusive")[-1]
            if level > max(floor, _MARGIN * usual):
                return f"{wording.format(level)}, against at most {usual:.0%} as a rule"
        elif level > floor and sign != "jitter":  # How much is normal depends on the machine.
            return wording.format(level)
    return None
