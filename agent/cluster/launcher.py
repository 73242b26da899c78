"""The process that owns Ray's daemons. It ends them when its input closes or one of them dies.

It uses Ray's `Node` class, not `ray start`, which cannot join a cluster without looking up a
route to the internet, and leaves daemons that only `ray stop` finds. Ray's version is pinned.
"""

import itertools
import json
import os
import shutil
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil
from ray._private.node import Node
from ray._private.parameter import RayParams

from benchfleet.agent.cluster import admission, ports
from benchfleet.agent.cluster.access import NAME_LABEL
from benchfleet.agent.cluster.addresses import LOOPBACK, split
from benchfleet.agent.cluster.cleaners import guard_from_cleaners
from benchfleet.agent.cluster.daemons import BOOTSTRAP_FILE, DEADLINES, Launch
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.measure import watchdog
from benchfleet.agent.workers.keeper import adopt_orphans

_WATCH_EVERY = 10  # Ticks of half a second. Each look lists the host's processes.
_CLUSTER_CONFIG = {
    # A silent node is given up after about 15 s, not 61.
    "health_check_initial_delay_ms": 2000,
    "health_check_period_ms": 1000,
    "health_check_timeout_ms": 4000,
    "health_check_failure_threshold": 3,
    "gcs_rpc_server_reconnect_timeout_s": 20,
    "raylet_liveness_self_check_interval_ms": 3000,
    # Less to do on a machine that is being measured.
    "enable_metrics_collection": False,
    "enable_timeline": False,
    "event_stats": False,
    "task_events_report_interval_ms": 0,
    "raylet_report_resources_period_milliseconds": 1000,
    "memory_monitor_refresh_ms": 0,
}


class QuietNode(Node):  # type: ignore[misc]
    def start_api_server(self, **_: object) -> None:
        """Start no API server: without a dashboard, its only job is usage statistics."""


def _start(launch: Launch, held: ExitStack) -> Any:
    block = {"dashboard_agent_listen_port": 0}  # No firewall stands between loopback's ports.
    if launch.host != LOOPBACK:
        block = held.enter_context(ports.claimed(launch.host, launch.port))
    parameters = RayParams(
        gcs_address=launch.join,
        gcs_server_port=None if launch.join else launch.port,
        node_ip_address=launch.host,
        labels=launch.labels,
        temp_dir=launch.folder,
        num_cpus=1 if NAME_LABEL in launch.labels else 0,
        num_gpus=0,
        resources={"TPU": 0},  # Skips accelerator detection, which looks up cloud metadata.
        object_store_memory=80 << 20,  # Just above the 75 MiB that Ray requires.
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        **block,
        _system_config=None if launch.join else _CLUSTER_CONFIG,
    )
    return QuietNode(parameters, head=not launch.join, shutdown_at_exit=False)


def _pin_to_first_cpu() -> None:
    """Pin Ray, and so its later workers, to the first CPU, which measurements use last."""
    if sys.platform == "linux":
        spare, me = {min(os.sched_getaffinity(0))}, psutil.Process()
        for process in (me, *me.children(recursive=True)):
            with suppress(psutil.Error, ProcessLookupError):
                for thread in process.threads():
                    os.sched_setaffinity(thread.id, spare)


def _reap_orphans(node: Any) -> None:
    """Collect ended orphans, which would otherwise stay as zombies."""
    daemon_ids = {info.process.pid for infos in node.all_processes.values() for info in infos}
    with suppress(AttributeError, ChildProcessError):  # macOS adopts none, and may lack waitid.
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended and ended.si_pid not in daemon_ids:
            os.waitpid(ended.si_pid, 0)


def _stop(folder: str) -> None:
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _stop_with_parent(folder: str) -> None:
    sys.stdin.read()
    _stop(folder)


def main() -> None:
    launch, held = Launch(**json.loads(sys.argv[1])), ExitStack()
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    adopt_orphans()  # The workers of a daemon that dies, to end them too.
    signal.signal(signal.SIGTERM, lambda *_: _stop(launch.folder))
    threading.Thread(target=_stop_with_parent, args=(launch.folder,), daemon=True).start()
    try:
        guard_from_cleaners(Path(launch.folder))
        name = launch.labels.get(NAME_LABEL)
        head = launch.join and admission.check_admission(launch.join, name)
        deadlines = Path(launch.folder, DEADLINES)
        os.environ[watchdog.FOLDER_VARIABLE] = str(deadlines)
        node = _start(launch, held)
        raylet = node.all_processes["raylet"][0].process.pid
        if head and name:
            admission.check_first_with_name(head, name, node.node_id)
        if launch.join and split(launch.join)[0] != launch.host:
            admission.check_reached(raylet, node.node_manager_port)
        print(json.dumps({"address": node.gcs_address}), file=replies)
        _pin_to_first_cpu()
        dog = watchdog.Watchdog(deadlines)
        for tick in itertools.count():
            if node.dead_processes():
                break
            # Once its files are removed, Ray fails every task. An agent then joins anew.
            if name and not Path(launch.folder, BOOTSTRAP_FILE).exists():
                break
            time.sleep(0.5)
            _reap_orphans(node)
            if tick % _WATCH_EVERY == 0:
                dog.look(raylet)
    except BenchfleetError as error:
        print(json.dumps({"error": str(error), "final": isinstance(error, BadInput)}), file=replies)
    except Exception as error:
        print(json.dumps({"error": f"Ray did not start: {error}", "may_pass": True}), file=replies)
    finally:
        _stop(launch.folder)


if __name__ == "__main__":
    main()
