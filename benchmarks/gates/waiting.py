"""How long a user waits: for ten cases, a first sample, a long case, and a function's name."""

import timeit
from statistics import median

from gates import projects, tools
from gates.log import Figure
from gates.projects import PLANTED, TenCases

TEN_CASES_SECONDS = {"python": 8, "c++": 8}
FIRST_SAMPLE_SECONDS, LONG_CASE_SECONDS, NAMING_SECONDS = 4, 120, 10

_CALL_SECONDS = 5
_BENCHMARK = {"benchmarks/bench_work.py": "import work\ndef bench_work():\n    return work.work\n"}
_COUNTING = "def work():\n    total = 0\n    for turn in range({}):\n        total ^= turn & 255\n"
_NOTING_CALLS = """import os, time
def work():
    with open({path!r}, "a") as {name}:
        print(os.getpid(), time.time(), file={name})
"""


def ten_cases(folder, log, options):
    for language in options.languages:
        if due := log.due("ten-cases", options.count, language=language):
            project = TenCases(folder, language)
            project.edit_harmlessly(0)
            tools.build(project.folder)
            for _ in due:
                log.add("ten-cases", tools.gate(project.folder), language=language)


def first_sample(folder, log, options):
    """Gate a case that notes the process and the time of each call."""
    project, calls = folder / "first-sample", folder / "calls.txt"
    base, head = (_NOTING_CALLS.format(path=str(calls), name=name) for name in ("file", "calls"))
    _check_out_one_case(project, base, head)
    for _ in log.due("first-sample", options.count):
        calls.write_text("")
        trial = tools.gate(project, "--budget", "10s", "--explain", "0")
        log.add("first-sample", trial | {"waited": _first_turn(calls) - trial["started"]})


def _first_turn(calls):
    """Return when the sides began to take turns. A process's earlier calls may only warm it up."""
    seen, previous = set(), None
    for line in calls.read_text().splitlines():
        process, moment = line.split()
        if process in seen and process != previous:
            return float(moment)
        seen.add(process)
        previous = process
    raise RuntimeError(f"the sides never took turns: see {calls}")


def long_case(folder, log, options):
    """Gate a case of 5 s a call that is given 50% more work."""
    seconds = min(timeit.repeat("work()", _COUNTING.format(10**6), number=1))
    turns, project = round(_CALL_SECONDS / seconds * 10**6), folder / "long-case"
    _check_out_one_case(project, _COUNTING.format(turns), _COUNTING.format(turns * 3 // 2))
    for _ in log.due("long-case", options.count):
        log.add("long-case", tools.gate(project))


def _check_out_one_case(project, base, head):
    if not (project / "benchfleet.toml").exists():
        projects.create(project, _BENCHMARK | {"work.py": base})
        projects.check_out(project, "change", {"work.py": head})
        tools.build(project)


def naming(folder, log, options):
    """Gate the slowed case without profiling, and with it. Other cases would only add noise."""
    for language in options.languages:
        if due := log.due("naming", options.count, language=language):
            project = TenCases(folder, language)
            case = f"*{project.plant_function()}"
            tools.build(project.folder, case)
            for _ in due:
                plain = tools.gate(project.folder, case, "--explain", "0")
                trial = tools.gate(project.folder, case)
                extra = {"extra_seconds": trial["seconds"] - plain["seconds"]}
                log.add("naming", trial | extra, language=language)


def figures(log):
    for (language,), gates in log.grouped("ten-cases", "language").items():
        passed = sum(gate["status"] == 0 and gate["decided"] == 10 for gate in gates)
        most = TEN_CASES_SECONDS.get(language)
        yield _median(
            f"ten cases: {language}", gates, "seconds", most, "passed, all decided", passed
        )
    if gates := log.trials("first-sample"):
        reported = sum(gate["cases"] for gate in gates)
        what = "from the command to the first sample"
        yield _median(what, gates, "waited", FIRST_SAMPLE_SECONDS, "gave a report", reported)
    if gates := log.trials("long-case"):
        named = sum(bool(tools.changes(gate)) for gate in gates)
        what = f"a case of {_CALL_SECONDS} s a call, 50% slower"
        yield _median(what, gates, "seconds", LONG_CASE_SECONDS, "named it", named)
    for (language,), gates in log.grouped("naming", "language").items():
        named = sum(PLANTED in "".join(gate["blamed_functions"][:1]) for gate in gates)
        what = f"extra time to name the function: {language}"
        yield _median(what, gates, "extra_seconds", NAMING_SECONDS, "named it first", named)


def _median(what, gates, key, most_seconds, success, successes):
    """Return a figure that meets its target only if all its gates did their job, too."""
    seconds = [gate[key] for gate in gates]
    result = f"{median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})"
    result += f"; {successes} of {len(gates)} {success}"
    if most_seconds is None:
        return Figure(what, result)
    met = median(seconds) <= most_seconds and successes == len(gates)
    return Figure(what, result, f"{most_seconds} s", met)
