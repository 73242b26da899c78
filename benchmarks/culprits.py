"""How often `serve` finds a planted slowdown's commit, with no command typed.

    python benchmarks/culprits.py [--histories 10] [--seed 1]

Each history has 60 commits, and a schedule measures every tenth, once. Two commits, anywhere in
it, each add 5 to 10% of work. A neighbour computes and sweeps memory in bursts throughout.
The fleet is real: PostgreSQL, `serve` and one agent. It needs root, postgresql and iproute2.
"""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from benchfleet.agent.folders import cache_folder
from support.commands import as_json, benchfleet, wait_until
from support.lab import Lab
from support.projects import Repo

COMMITS, EVERY, PLANTED = 60, 10, 2
STAGES = ("parse", "check", "scale", "encode")
STEPS = 500  # Of each stage's loop, at first.
QUIET_SECONDS = 25  # With no open run, after which `serve` has nothing more to do.
OPEN = "SELECT 1 FROM runs WHERE finished_at IS NULL"

CONFIG = 'project = "{}"\n[[suite]]\nname = "py"\nkind = "python"\npath = "benchmarks"\n'
BENCHMARK = "import pipeline\n\n\ndef bench_pipeline():\n    return pipeline.run\n"
STAGE = """
def {name}(total):
    # {comment}
    for number in range({steps}):
        total = (total * 31 + number % 200) % 1000003
    return total
"""


def source(steps, comments, helpers):
    stages = (
        STAGE.format(name=stage, steps=steps[stage], comment=comments[stage]) for stage in STAGES
    )
    unused = (f"\ndef helper_{at}(text):\n    return text * {at}\n" for at in range(helpers))
    return "".join([*unused, *stages, "\ndef run():\n    return encode(scale(check(parse(1))))\n"])


def make_history(folder, chance):
    """Return a repository, its commits with the first, and the function of each planted one."""
    steps, comments, helpers = dict.fromkeys(STAGES, STEPS), dict.fromkeys(STAGES, ""), 0
    first = {"benchfleet.toml": CONFIG.format(folder.name), "benchmarks/bench_all.py": BENCHMARK}
    repo = Repo(folder, first | {"pipeline.py": source(steps, comments, helpers)})
    commits, planted, slow = [repo.first], {}, chance.sample(range(1, COMMITS + 1), PLANTED)
    for number in range(1, COMMITS + 1):
        stage, share = chance.choice(STAGES), chance.uniform(0.05, 0.10)
        if number in slow:
            steps[stage] += round(share * sum(steps.values()))
        elif chance.random() < 0.5:
            comments[stage] = f"Reworded for the {number}th time."
        else:
            helpers += 1
        commits.append(repo.commit({"pipeline.py": source(steps, comments, helpers)}, f"#{number}"))
        planted |= {commits[-1]: (stage, share)} if number in slow else {}
    repo.git("checkout", "--detach")
    return repo, commits, planted


def neighbour(seed):
    chance, block = random.Random(seed), bytearray(64 << 20)
    while True:
        until = time.monotonic() + chance.uniform(0.2, 4)
        while time.monotonic() < until:
            sum(range(200_000))
            block[:] = bytes(len(block))
        time.sleep(chance.uniform(0, 2))


def follow(lab, repo, commits):
    """Let a schedule measure every tenth commit, and wait until the lab has gone quiet."""
    name, where = repo.folder.name, ("--db", lab.url)
    benchfleet("schedule", "add", name, "--cron", "0 0 1 1 *", "--repository", repo.folder,
               "--branch", "main", *where)  # fmt: skip
    ended = f"SELECT id FROM runs WHERE schedule = '{name}' AND finished_at IS NOT NULL"
    for night, commit in enumerate(commits[::EVERY], 1):
        repo.git("branch", "--force", "main", commit)
        lab.accept_any_noise()  # Or the neighbour could put each run off for ten minutes.
        lab.query(f"UPDATE schedules SET next_at = now() WHERE name = '{name}'")
        wait_until(lambda night=night: len(lab.query(ended)) == night, 1800, every=1)
    busy_at = time.monotonic()
    while time.monotonic() < busy_at + QUIET_SECONDS:
        lab.accept_any_noise()
        busy_at = time.monotonic() if lab.query(OPEN) else busy_at
        time.sleep(1)
    return [
        alert for alert in as_json("alerts", "list", "--all", *where) if alert["project"] == name
    ]


def score(alerts, planted, commits):
    tally, named = Counter(planted=len(planted)), {}
    for alert in alerts:
        found = alert["investigation"] or {"outcome": "none", "summary": "", "culprits": []}
        named |= {culprit["revision"]: culprit for culprit in found["culprits"]}
        print(f"  alert {alert['id']} {alert['state']}, {found['outcome']}: {found['summary']}")
    for commit, (stage, share) in planted.items():
        functions = named[commit]["functions"] if commit in named else []
        tally.update(
            found=commit in named,
            function=any(function.startswith(stage) for function in functions[:1]),
        )
        print(f"  #{commits.index(commit)} {share:+.1%} in {stage}: {commit in named}", flush=True)
    return tally + Counter(harmless_named=len(named.keys() - planted.keys()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    options, top, total = parser.parse_args(), Path(tempfile.mkdtemp(prefix="culprits-")), Counter()
    print(f"Each host's log is under {top}", flush=True)
    multiprocessing.Process(target=neighbour, args=(options.seed,), daemon=True).start()
    with Lab(top, cache_folder()) as fleet:
        fleet.serve("--investigate", "24h")
        fleet.join("node", "--allow-projects")
        fleet.wait_online("node")
        for index in range(options.histories):
            started, seeded = time.monotonic(), random.Random(f"{options.seed} {index}")
            project, history, slowed = make_history(top / f"history{index}", seeded)
            total += score(follow(fleet, project, history), slowed, history)
            print(
                f"history {index}: {time.monotonic() - started:.0f} s; so far",
                dict(total),
                flush=True,
            )
    print(
        f"found {total['found']} of {total['planted']}, with the right function first for "
        f"{total['function']}; {total['harmless_named']} harmless commits named"
    )
