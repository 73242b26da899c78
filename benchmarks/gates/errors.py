"""How often real gates fail a harmless change, and how often they name a slowdown of 5%."""

from statistics import median

from gates import tools
from gates.log import Figure
from gates.neighbours import neighbours
from gates.projects import TenCases

HARMLESS_GATES, MOST_FAILED = 100, 0
SLOWED_GATES, MOST_MISSED = 50, 1


def harmless(folder, log, options):
    """Take the languages in turn, each once on an idle machine and once on a busy one."""
    for number in log.due("harmless", options.count):
        lap, language = divmod(number // 2, len(options.languages))
        project, busy = TenCases(folder, options.languages[language]), bool(number % 2)
        project.edit_harmlessly(lap)
        with neighbours(busy):
            trial = tools.gate(project.folder, "--explain", "0")
        machine = "busy" if busy else "idle"
        log.add("harmless", trial, language=project.folder.name, machine=machine)


def slowdowns(folder, log, options):
    for number in log.due("slowdowns", options.count):
        lap, language = divmod(number, len(options.languages))
        project = TenCases(folder, options.languages[language])
        slowed = project.slow_by_5_percent(lap)
        trial = tools.gate(project.folder, "--explain", "0")
        log.add("slowdowns", trial, language=project.folder.name, slowed=slowed)


def figures(log):
    yield from _harmless_figures(log)
    yield from _slowdown_figures(log)


def _harmless_figures(log):
    for (language, machine), gates in log.grouped("harmless", "language", "machine").items():
        undecided = sum(gate["cases"] - gate["decided"] for gate in gates)
        improved = sum(len(tools.changes(gate, "improved")) for gate in gates)
        yield Figure(
            f"harmless gates that fail: {language}, {machine}",
            f"{_failed(gates)} of {len(gates)}; {undecided} cases undecided, {improved} improved; "
            + _seconds(gates),
        )
    if gates := log.trials("harmless"):
        yield Figure(
            "harmless gates that fail",
            f"{_failed(gates)} of {len(gates)}",
            f"{MOST_FAILED} of {HARMLESS_GATES}",
            met=_failed(gates) <= MOST_FAILED,
            enough=len(gates) >= HARMLESS_GATES,
        )


def _slowdown_figures(log):
    for (language,), gates in log.grouped("slowdowns", "language").items():
        changes = _named_changes(gates)
        others = sum(len(tools.changes(gate)) for gate in gates) - len(changes)
        size = f", as {median(changes):+.1%}" if changes else ""
        yield Figure(
            f"slowdowns of 5% named: {language}",
            f"{len(changes)} of {len(gates)}{size}; {others} other cases named; {_seconds(gates)}",
        )
    if gates := log.trials("slowdowns"):
        named = len(_named_changes(gates))
        yield Figure(
            "slowdowns of 5% named",
            f"{named} of {len(gates)}",
            f"{SLOWED_GATES - MOST_MISSED} of {SLOWED_GATES}",
            met=len(gates) - named <= MOST_MISSED * max(1, len(gates) / SLOWED_GATES),
            enough=len(gates) >= SLOWED_GATES,
        )


def _named_changes(gates):
    """Return the measured change of each planted slowdown that failed its gate."""
    return [
        change
        for gate in gates
        for case, change in tools.changes(gate).items()
        if gate["status"] and case.endswith(gate["slowed"])
    ]


def _failed(gates):
    return sum(gate["status"] != 0 for gate in gates)


def _seconds(gates):
    return f"{median(gate['seconds'] for gate in gates):.0f} s a gate"
