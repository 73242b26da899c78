"""Times the gate on any repository, beside the benchmark tool that the repository uses."""

import subprocess
import time
from statistics import median
from typing import NamedTuple

from gates import tools
from gates.log import Figure
from gates.projects import git


class Target(NamedTuple):
    ratio: float  # The most, of the tool's time for two revisions.
    decided: float  # The least share of the cases.
    gates: int


TARGETS = {"usual": Target(0.5, 0.95, gates=1), "tight": Target(0.4, 1, gates=10)}


def measure(folder, log, options):
    """Time the tool, and then the gates. Each works in a clone of its own."""
    name = options.repository.name
    if not log.trials("tool", project=name):
        clone = _patched_clone(options, folder / "clones" / f"{name}-tool")
        log.add("tool", _time_tool(clone, options), project=name)
    if due := log.due("project", options.count, project=name):
        clone = _patched_clone(options, folder / "clones" / name)
        tools.build(clone, *options.cases)
        for _ in due:
            trial = tools.gate(clone, *options.cases)
            log.add("project", trial, project=name, target=options.target)


def _patched_clone(options, clone):
    if not clone.exists():
        git(options.repository, "clone", "--quiet", "--branch=main", ".", clone)
        git(clone, "apply", options.patch)
    return clone


def _time_tool(clone, options):
    with clone.with_name(f"{clone.name}.txt").open("w") as output:
        settings = {"shell": True, "cwd": clone, "stdout": output, "stderr": output}
        subprocess.run(options.build, check=True, **settings)
        started = time.monotonic()
        status = subprocess.run(options.tool, **settings).returncode
    return {"seconds": time.monotonic() - started, "status": status}


def figures(log):
    for (name, target_name), gates in log.grouped("project", "project", "target").items():
        target, (tool,) = TARGETS[target_name], log.trials("tool", project=name)
        seconds = median(gate["seconds"] for gate in gates)
        # The patch is harmless, so the tool would take as long for the other revision.
        tool_seconds, tool_status = 2 * tool["seconds"], tool["status"]
        yield Figure(
            f"{name}: the median of {len(gates)} gates, over its tool's time for two revisions",
            f"{seconds / tool_seconds:.2f} ({seconds:.1f} s over {tool_seconds:.1f} s)"
            + (f"; the tool exited with {tool_status}" if tool_status else ""),
            f"{target.ratio}",
            met=seconds <= target.ratio * tool_seconds,
            enough=len(gates) >= target.gates,
        )
        statuses = [gate["status"] for gate in gates]
        yield Figure(f"{name}: exit statuses", str(statuses), "0", met=not any(statuses))
        worst = min(gates, key=_share_decided)
        yield Figure(
            f"{name}: cases decided, in the worst gate",
            f"{worst['decided']} of {worst['cases']}, and {worst['skipped']} that do not run",
            f"{target.decided:.0%}",
            met=_share_decided(worst) >= target.decided,
        )


def _share_decided(gate):
    return gate["decided"] / max(gate["cases"], 1)
