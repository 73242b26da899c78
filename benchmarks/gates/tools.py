"""Runs the real command, and keeps what the figures need of its report."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

DECIDED = ("unchanged", "regressed", "improved")


def program(name):
    return shutil.which(name) or str(Path(sys.executable).with_name(name))


def gate(folder, *options):
    """Gate the working tree against `main`. A gate that ends with no report is a trial too."""
    command = [program("benchfleet"), "gate", "--base", "main", "--format", "json", *options]
    started = time.time()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    seconds, report = time.time() - started, json.loads(done.stdout or "{}")
    cases = [case for case in report.get("cases", []) if not _never_ran(case)]
    return {
        "started": started,
        "seconds": seconds,
        "status": done.returncode,
        "run": report.get("run"),
        "cases": len(cases),
        "skipped": len(report.get("cases", [])) - len(cases),
        "decided": sum(case["verdict"] in DECIDED for case in cases),
        "not_unchanged": {
            case["case"]: {key: case[key] for key in ("verdict", "change", "low", "high")}
            for case in cases
            if case["verdict"] != "unchanged"
        },
        "blamed_functions": [
            function["name"]
            for explanation in report.get("explanations", [])
            for function in explanation["functions"]
            if function["blamed"]
        ],
        "error": "" if cases else done.stderr[-2000:],
    }


def _never_ran(case):
    """Return whether a case skips itself or fails on base. Lack of time makes it `unmeasured`."""
    return case["verdict"] == "inconclusive" and case["base"] is None


def build(folder, *options):
    """Build both sides, with a gate that is too short to judge them."""
    trial = gate(folder, *options, "--budget", "1s", "--explain", "0")
    if trial["run"] is None:
        sys.exit(f"cannot gate {folder}:\n{trial['error']}")


def changes(trial, verdict="regressed"):
    """Return the cases that a gate gave this verdict, each with its change."""
    cases = trial["not_unchanged"].items()
    return {name: case["change"] for name, case in cases if case["verdict"] == verdict}
