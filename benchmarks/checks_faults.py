"""The faults and the busy neighbours of checks.py. The cgroups are those of version 1.

- core: real. A real-time process takes a tenth of one core's speed, 2,500 times a second.
- disk, cooling: real. A cgroup allows a third of the requests; or 60% of the CPUs, after a minute.
- link: real. tc halves one link or, as often, all that one node sends.
- bit, memory: simulated. A copy of the code flips one bit of one product on one core, or adds a
  third to the time that it has measured.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import psutil

from benchfleet.agent.folders import cache_folder
from benchfleet.agent.parts.disk import Disk
from benchfleet.agent.workers import clock
from support.lab import Lab, ip

REPOSITORY, CPUS = Path(__file__).parents[1], sorted(os.sched_getaffinity(0))
NEIGHBOURS = {
    "spinning": "while True: pass",
    "copying": "a, b = bytearray(1 << 29), bytearray(1 << 29)\nwhile True: a[:] = b",
    "writing": "file = open('filling', 'wb', 0)\n"
    "while True: file.seek(0); file.write(bytes(1 << 26)); os.fsync(file.fileno())",
    "bursts": "while True:\n end = time.time() + random.uniform(0, 3)\n"
    " while time.time() < end: bytes(1 << 26).count(1)\n time.sleep(random.uniform(0, 3))",
}
_STEALING = """os.sched_setaffinity(0, [{cpu}])
os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
while True:
    time.sleep(0.00035)
    end = time.perf_counter() + {seconds}
    while time.perf_counter() < end: pass"""


@contextmanager
def running(code, folder=None):
    with subprocess.Popen(
        [sys.executable, "-c", f"import os, random, time\n{code}"], cwd=folder
    ) as process:
        try:
            time.sleep(0.2)
            yield
        finally:
            process.kill()


def neighbour(name, folder):
    return running(NEIGHBOURS[name], folder)


class Fault(ExitStack):
    """`planted` yields the nodes and parts that are to be named. This machine's name is ""."""

    healthy_first, options, prefix, variables = 3, (), (), {}

    def __init__(self, scratch):
        super().__init__()
        self._scratch = scratch

    def cgroup(self, controller):
        (group := Path("/sys/fs/cgroup", controller, f"benchfleet-{os.getpid()}")).mkdir()
        self.callback(group.rmdir)
        self.prefix = ["sh", "-c", f'echo $$ > {group}/cgroup.procs; exec "$@"', "sh"]
        return group


class SlowCore(Fault):
    options = ("--part=cores",)

    @contextmanager
    def planted(self, chance):
        cpu, seconds = chance.choice(CPUS), 1e-5
        for _ in range(20):
            with running(_STEALING.format(cpu=cpu, seconds=seconds)):
                if abs((slowdown := _slowdown(cpu)) - 0.1) < 0.01:
                    yield {("", f"core {cpu}")}
                    return
            seconds = max(0, seconds + (0.1 - slowdown) * 4e-4)
        sys.exit(f"the core cannot be made 10% slower, only {slowdown:.1%}")


def _slowdown(cpu):
    """Return how much longer a long chain of additions takes than the core's clock explains."""
    os.sched_setaffinity(0, [cpu])
    found = []
    for _ in range(50):
        start = time.perf_counter()
        clock._chain()(40_000, 1)
        found.append((time.perf_counter() - start) * clock.hertz() / (40_000 * 256) - 1)
    os.sched_setaffinity(0, CPUS)
    return median(found)


class InACopy(Fault):
    """The copy reads its fault from a file."""

    EDITS = (
        (
            "answers.py",
            "        self.sample(calls)\n",
            "        self.sample(calls)\n        self._checks = getattr(self, '_checks', 0) + 1\n"
            "        if PLANT.get('bit') == [*os.sched_getaffinity(0), self._checks]:\n"
            "            found.reshape(-1).view('u1')[PLANT['byte']] ^= np.uint8(PLANT['mask'])\n"
            "            PLANT.clear()\n",
        ),
        (
            "memory.py",
            "return min(times) / calls",
            "return min(times) / calls * PLANT.get('memory', 1)",
        ),
    )

    def __enter__(self):
        copy, self._plant = (
            self._scratch / "copy/benchfleet",
            Path(tempfile.gettempdir(), "benchfleet-plant"),
        )
        for name in ("agent", "kernels", "migrations", "orchestrator"):
            shutil.copytree(REPOSITORY / name, copy / name)
        for name, old, new in self.EDITS:
            text = (file := copy / "kernels/parts" / name).read_text()
            assert old in text
            file.write_text(
                f"{text.replace(old, new)}\nimport json, os\n"
                f"PLANT = json.load(open('{self._plant}'))\n"
            )
        self._plant.write_text("{}")
        self.callback(self._plant.unlink)
        self.variables = {"PYTHONPATH": str(copy.parent)}
        return self


class FlippedBit(InACopy):
    options = ("--part=cores",)

    @contextmanager
    def planted(self, chance):
        where = {"byte": chance.randrange(96 * 128 * 4), "mask": 1 << chance.randrange(8)}
        self._plant.write_text(
            json.dumps({"bit": [cpu := chance.choice(CPUS), chance.randrange(1, 200)], **where})
        )
        yield {("", f"core {cpu}")}


class SlowMemory(InACopy):
    options = ("--part=memory",)

    @contextmanager
    def planted(self, chance):
        self._plant.write_text(json.dumps({"memory": 4 / 3}))
        yield {("", "memory 0")}


class ThrottledDisk(Fault):
    options = ("--part=disk",)

    def __enter__(self):
        group, device = self.cgroup("blkio"), cache_folder().stat().st_dev
        usual = Disk(None, str(cache_folder())).look()
        for way in ("read", "write"):
            limit = f"{os.major(device)}:{os.minor(device)} {usual[f'random-{way}'] / 3:.0f}"
            (group / f"blkio.throttle.{way}_iops_device").write_text(limit)
        return self

    @contextmanager
    def planted(self, chance):
        yield {("", "disk")}


class Throttling(Fault):
    """There is no healthy soak first, so each is judged by its own start."""

    healthy_first, options = 0, ("--part=links", "--soak=80s")

    def __enter__(self):
        self._group = self.cgroup("cpu")
        return self

    @contextmanager
    def planted(self, chance):
        quota, ended = self._group / "cpu.cfs_quota_us", threading.Event()

        def throttle():
            while psutil.cpu_percent(0.5) < 90 and not ended.is_set():  # Until the soak begins.
                pass
            if not ended.wait(59):
                quota.write_text(str(60_000 * len(CPUS)))

        (thread := threading.Thread(target=throttle)).start()
        yield {("", "cooling")}
        ended.set()
        thread.join()
        quota.write_text("-1")


class Links(Fault):
    """Nodes in network namespaces, whose links carry 400 Mbit/s."""

    options = ("--part=links",)

    def __init__(self, scratch, names="abcd", shaped=True):
        super().__init__(scratch)
        self._names, self._is_shaped = names, shaped

    def __enter__(self):
        self.lab = self.enter_context(Lab(self._scratch, cache_folder()))
        self.lab.serve()
        for name in self._names:
            self.lab.join(name)
        self.lab.wait_online(*self._names)
        self.variables = {"BENCHFLEET_DB": self.lab.url}
        self.shape("400mbit" if self._is_shaped else None)
        return self

    def _tc(self, name, line):
        subprocess.run(
            [*self.lab.hosts[name].prefix, "tc", *line.split()],
            capture_output="del" in line,
            check="del" not in line,
        )

    def shape(self, rate, names=None):
        for name in names or self._names:
            self._tc(name, "qdisc del dev eth0 root")
            if rate:
                self._tc(name, f"qdisc add dev eth0 root tbf rate {rate} burst 256k latency 10ms")

    @contextmanager
    def planted(self, chance):
        one, other = chance.sample(self._names, 2)
        if chance.random() < 0.5:
            self.shape("200mbit", [one])
            yield {(one, "network")}
        else:
            with self._slow_path(one, other):
                yield {(one, f"link to {other}"), (other, f"link to {one}")}
        self.shape("400mbit")

    @contextmanager
    def _slow_path(self, one, other):
        """Route what one node sends to another through an interface of its own."""
        host, switch = self.lab.hosts[one], self.lab.switch
        ip(
            "-n",
            switch,
            "link",
            "add",
            "slow",
            "master",
            "bridge0",
            "up",
            "type",
            "veth",
            "peer",
            "slow",
            "netns",
            host.namespace,
        )
        ip("-n", host.namespace, "link", "set", "slow", "up")
        ip(
            "-n",
            host.namespace,
            "route",
            "add",
            self.lab.hosts[other].address,
            "dev",
            "slow",
            "src",
            host.address,
        )
        self._tc(one, "qdisc add dev slow root tbf rate 200mbit burst 256k latency 10ms")
        yield
        ip("-n", switch, "link", "delete", "slow")
        for name in self._names:
            ip("-n", self.lab.hosts[name].namespace, "neighbour", "flush", "all")


FAULTS = {"core": SlowCore, "bit": FlippedBit, "memory": SlowMemory, "disk": ThrottledDisk}
FAULTS |= {"link": Links, "cooling": Throttling}
