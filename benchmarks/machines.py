"""How long it takes to add machines, and what a slow link to a target costs a gate.

    python benchmarks/machines.py add
    python benchmarks/machines.py gate REPOSITORY BRANCH [PATTERN...] [--count 3] [--delay 50]

`add` needs root, and Debian's postgresql, iproute2 and openssh-server. `gate` gates a branch
against main, here and on this machine over ssh, with that many milliseconds in each round trip.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from benchfleet.agent.folders import cache_folder
from support import sshd
from support.boards import LoopbackHost, free_port
from support.commands import BENCHFLEET, as_json, benchfleet
from support.lab import Lab


def add(options, scratch):
    """The server's caches are empty, so it fetches and packs everything."""
    with Lab(scratch, cache_folder()) as lab:
        variables = {"PATH": sshd.client(scratch, lab.head.prefix), "BENCHFLEET_DB": lab.url}
        variables |= {"BENCHFLEET_HOME": str(scratch / "home")}
        hosts = [sshd.SshHost(lab, name) for name in "abcde"]
        lab.serve()
        started = time.monotonic()
        nodes = as_json("nodes", "add", *(host.url for host in hosts), env=os.environ | variables)
        online = sum(node["state"] == "online" for node in nodes)
        print(f"{online} of 5 online after {time.monotonic() - started:.0f} s")
        benchfleet("run", "unary/clamp/f32/3840", "--on=node=a", env=os.environ | variables)
        used = subprocess.check_output(["du", "-sB1000000", hosts[0].home], text=True)
        print(f"an agent takes {used.split()[0]} MB on the disk, after a run")


async def relay(port, to_port, seconds):
    """Pass a connection on, and hold what is sent each way for so long."""

    async def pass_on(reader, writer):
        waiting = asyncio.Queue()

        async def deliver():
            while (item := await waiting.get())[1]:
                await asyncio.sleep(item[0] - time.monotonic())
                writer.write(item[1])
            writer.close()

        delivering = asyncio.create_task(deliver())
        try:
            while content := await reader.read(1 << 20):
                waiting.put_nowait((time.monotonic() + seconds, content))
        finally:
            waiting.put_nowait((0, b""))
            await delivering

    async def connect(reader, writer):
        other_reader, other_writer = await asyncio.open_connection("127.0.0.1", to_port)
        ways = pass_on(reader, other_writer), pass_on(other_reader, writer)
        await asyncio.gather(*ways, return_exceptions=True)

    await (await asyncio.start_server(connect, "127.0.0.1", port)).serve_forever()


def gate(options, scratch):
    """The first gate of each kind builds, and is reported apart."""
    os.environ |= {"PATH": sshd.client(scratch), "BENCHFLEET_HOME": str(scratch / "home")}
    os.environ.pop("BENCHFLEET_DB", None)
    command = [BENCHFLEET, "gate", "--base=main", f"--head={options.branch}", "--explain=0"]
    with LoopbackHost(scratch) as host:
        relaying = relay(port := free_port(), host.port, options.delay / 2000)
        threading.Thread(target=asyncio.run, args=(relaying,), daemon=True).start()
        places = {
            "here": [],
            "over ssh": ["--target", host.url.replace(f":{host.port}", f":{port}")],
        }
        seconds = {place: [] for place in places}
        for _ in range(1 + options.count):
            for place, words in places.items():
                started, asked = time.monotonic(), [*words, *options.patterns, "--format=json"]
                done = subprocess.run(
                    [*command, *asked], cwd=options.repository, capture_output=True
                )
                seconds[place].append(time.monotonic() - started)
                cases = json.loads(done.stdout or sys.exit(done.stderr.decode()))["cases"]
                changed = {
                    case["case"]: case["verdict"]
                    for case in cases
                    if case["verdict"] != "unchanged"
                }
                print(
                    f"{place}: {seconds[place][-1]:.1f} s, exit {done.returncode},",
                    f"{len(cases)} cases, {changed}",
                )
    (first, *later), (first_there, *later_there) = seconds.values()
    print(f"with the builds: {first_there / first:.2f} times as long")
    print(f"without: {median(later_there) / median(later):.2f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for series in (add, gate):
        (command := commands.add_parser(series.__name__)).set_defaults(series=series)
    command.add_argument("repository", type=Path)
    command.add_argument("branch")
    command.add_argument("patterns", nargs="*")
    command.add_argument("--count", type=int, default=3)
    command.add_argument("--delay", type=float, default=50)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        given.series(given, Path(folder))
