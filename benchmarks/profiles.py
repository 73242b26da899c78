"""How long the profiles take, how much memory a run needs, and how well a result repeats.

    python benchmarks/profiles.py [quick] [repeat] [full]

It works in a folder of its own, so the first run compiles everything. Run nothing else meanwhile.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from benchfleet.kernels import catalog

BENCHFLEET = str(Path(sys.executable).with_name("benchfleet"))


def run(profile, watch=lambda process: None, patterns=()):
    start = time.monotonic()
    with tempfile.TemporaryFile() as output:
        command = [BENCHFLEET, "run", *patterns, "--profile", profile, "--format", "json"]
        process = psutil.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            watch(process)
            time.sleep(0.1)
        output.seek(0)
        rows = json.load(output)
    ok = {row["case"]: row for row in rows if row["status"] == "ok"}
    seconds = time.monotonic() - start
    print(
        f"{profile}: {seconds:.0f} s, exit {process.returncode}, {len(ok)} of {len(rows)} ok",
        flush=True,
    )
    return ok


def memory(process):
    """Proportional set size, so that shared libraries count once."""
    total = 0
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):
            total += member.memory_full_info().pss
    return total


def in_cache():
    """The one-thread cases that fit in half of L2; of the bandwidth sizes, one for each level."""
    probe = subprocess.check_output([BENCHFLEET, "probe", "--format", "json"])
    l2 = json.loads(probe)["core_types"][0]["caches"]["l2"]
    patterns = ["bandwidth/*/16KiB", "bandwidth/*/256KiB", "unary", "quantize", "matmul"]
    cases = catalog.select(patterns, cores=1, threads=[1])
    return [str(case) for case in cases if catalog.cost(case, 1).footprint <= l2 // 2]


def repeatability(first, second):
    groups = {}
    for name in first.keys() & second.keys():
        row = first[name]
        for group in ("all", "peak" if row["params"]["op"] == "peak" else row["suite"]):
            groups.setdefault(group, []).append(abs(second[name]["value"] / row["value"] - 1))
    for group, gaps in sorted(groups.items()):
        print(f"median difference between two runs, {group}: {median(gaps):.1%} of {len(gaps)}")


def main():
    wanted = sys.argv[1:] or ["quick", "repeat", "full"]
    with tempfile.TemporaryDirectory() as home:
        os.environ["BENCHFLEET_HOME"] = home
        os.environ.pop("BENCHFLEET_DB", None)
        if "quick" in wanted:
            print("compiling, then compiled, then with its memory watched:")
            run("quick")
            run("quick")
            peaks = []
            run("quick", lambda process: peaks.append(memory(process)))
            print(f"most memory, all processes and a 256 MiB buffer: {max(peaks) / 2**20:.0f} MiB")
        if "repeat" in wanted:
            print("the cases that fit in cache, twice; the first compiles their kernels:")
            repeatability(*(run("full", patterns=in_cache()) for _ in range(2)))
        if "full" in wanted:
            run("full")


if __name__ == "__main__":
    main()
