"""How often `check` names a planted fault, and how often it names one that is not there.

    python benchmarks/checks.py healthy [--count 200]
    python benchmarks/checks.py planted core|bit|memory|disk|link|cooling [--count 20]
    python benchmarks/checks.py peers

`healthy` makes whole checks of this machine, every second one beside a busy neighbour. `planted`
checks only the kind of part that has the fault, after three healthy checks. checks_faults.py says
which faults are real. `peers` compares with fio and iperf3. All but `healthy` need root.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import checks_faults

from benchfleet.agent.folders import cache_folder
from support.commands import BENCHFLEET

FIO = {"write": "write", "read": "read", "random-write": "randwrite", "random-read": "randread"}


def check(*options, prefix=(), **variables):
    """Return the findings, each node's verdict, and the seconds."""
    command, started = [*prefix, BENCHFLEET, "check", "--format=json", *options], time.monotonic()
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    findings = json.loads(done.stdout or sys.exit(done.stderr))
    verdicts = {row["verdict"] for row in findings}
    is_ok = "ok" in verdicts and not any(row["is_hindered"] for row in findings)
    verdict = "faulty" if "faulty" in verdicts else "ok" if is_ok else "unknown"
    return findings, verdict, time.monotonic() - started


def remarks(findings):
    notable = (row for row in findings if row["verdict"] == "faulty" or row["is_hindered"])
    return "; ".join(f"{row['node']} {row['part']}: {row['reason']}" for row in notable)


def healthy(options, scratch):
    chance, counts, seconds = random.Random(options.seed), Counter(), []
    for number in range(options.count):
        name = chance.choice(list(checks_faults.NEIGHBOURS)) if number % 2 else None
        with checks_faults.neighbour(name, scratch) if name else nullcontext():
            findings, verdict, took = check()
        counts["busy" if name else "idle", verdict] += 1
        seconds += [] if name or not number else [took]
        print(number, name or "idle", verdict, f"{took:.1f} s", remarks(findings)[:200], flush=True)
    print(
        dict(counts), f"an idle check takes {median(seconds):.1f} s, and at most {max(seconds):.1f}"
    )


def planted(options, scratch):
    chance, named = random.Random(options.seed), 0
    with checks_faults.FAULTS[options.fault](scratch) as fault:
        for _ in range(fault.healthy_first):
            check(*fault.options, **fault.variables)
        for number in range(options.count):
            with fault.planted(chance) as expected:
                findings, _, took = check(*fault.options, prefix=fault.prefix, **fault.variables)
            faulty = (row for row in findings if row["verdict"] == "faulty")
            found = {
                (row["node"] if options.fault == "link" else "", row["part"]) for row in faulty
            }
            named += found == expected
            print(number, found == expected, f"{took:.1f} s", remarks(findings)[:200], flush=True)
    print(f"{options.fault}: the part, and no other, was named in {named} of {options.count}")


def peers(options, scratch):
    """Each ratio is the median of some trials, in which the two take turns."""
    ratios = {name: [] for name in FIO}
    for _ in range(options.count):
        ((disk,), _, _) = check("--part=disk", f"--disk={cache_folder()}")
        for test in disk["tests"]:
            ratios[test["test"]].append(test["value"] / fio(test["test"]))
    with checks_faults.Links(scratch, names="ab", shaped=False) as links:
        for rate in (None, "100mbit", "1gbit", "10gbit"):
            links.shape(rate)
            for _ in range(options.count):
                findings, _, _ = check(*links.options, **links.variables)
                ours = {test["test"]: test["value"] for test in findings[0]["tests"]}
                for test in ("send", "receive"):
                    theirs = iperf3(links.lab.hosts, reverse=test == "receive")
                    ratios.setdefault(f"{test} at {rate or 'no limit'}", []).append(
                        ours[test] / theirs
                    )
    for name, found in ratios.items():
        print(
            f"{name}: {median(found):.3f} of the peer's, from {min(found):.2f} to {max(found):.2f}"
        )


def fio(test):
    file, is_random = cache_folder() / "fio", test.startswith("random")
    words = ["fio", "--name=peer", f"--filename={file}", "--size=256m", "--direct=1", "--unlink=1"]
    words += ["--ioengine=psync", f"--rw={FIO[test]}", f"--bs={'4k' if is_random else '1m'}"]
    words += [] if test == "write" else ["--overwrite=1", "--time_based", "--runtime=1"]
    (job,) = json.loads(subprocess.check_output([*words, "--output-format=json"]))["jobs"]
    return job[test.removeprefix("random-")]["iops" if is_random else "bw_bytes"]


def iperf3(hosts, reverse):
    serving = [*hosts["b"].prefix, "iperf3", "--server", "--one-off", "--forceflush"]
    with subprocess.Popen(serving, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        words = ["iperf3", "--client", hosts["b"].address, "--time=2", "--omit=1", "--json"]
        report = subprocess.check_output([*hosts["a"].prefix, *words, *["--reverse"] * reverse])
        server.communicate()
    return json.loads(report)["end"]["sum_received"]["bits_per_second"] / 8


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for series, count in ((healthy, 200), (peers, 5), (planted, 20)):
        (command := commands.add_parser(series.__name__)).set_defaults(series=series)
        command.add_argument("--count", type=int, default=count)
        command.add_argument("--seed", type=int, default=1)
    command.add_argument("fault", choices=checks_faults.FAULTS)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BENCHFLEET_DB"] = f"sqlite:///{folder}/lab.db"
        given.series(given, Path(folder))
