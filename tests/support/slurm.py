"""Debian's Slurm in a lab: its controller on the head, and each node on a host of its own."""

import os
import socket
import subprocess

from support import needs
from support.commands import wait_until

_CONFIG = """ClusterName=lab
SlurmctldHost={name}({address})
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
PartitionName=bench Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, lab, more_settings="", **features):
        """Each keyword is a node's name, with its features."""
        needs.program("/usr/sbin/slurmctld", "slurmctld")
        needs.program("/usr/sbin/slurmd", "slurmd")
        (folder := lab.folder / "slurm").mkdir()
        self._head, self.hosts = lab.head, [lab.host(name) for name in features]
        name = socket.gethostname().partition(".")[0]
        lines = [
            f"NodeName={host.name} NodeAddr={host.address} CPUs={os.cpu_count()} "
            f"Features={features[host.name]}\n"
            for host in self.hosts
        ]
        settings = _CONFIG.format(name=name, address=lab.head.address, folder=folder)
        (folder / "slurm.conf").write_text("".join(lines) + settings + more_settings)
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # Which needs no mount.
        self.variables = {"SLURM_CONF": str(folder / "slurm.conf")}
        with (folder / "log").open("a") as log:
            how = {"env": os.environ | self.variables, "stdout": log, "stderr": log}
            self._controller = subprocess.Popen(
                [*lab.head.prefix, "/usr/sbin/slurmctld", "-Di"], **how
            )
            for host in self.hosts:
                (folder / host.name).mkdir()
                command = [*host.prefix, "/usr/sbin/slurmd", "-DN", host.name]
                host.service = subprocess.Popen(command, **how)
        wait_until(lambda: self.run("sinfo", "-hNo", "%T").split() == ["idle"] * len(features), 60)

    def run(self, *command):
        how = {"env": os.environ | self.variables, "capture_output": True, "text": True}
        return subprocess.run([*self._head.prefix, *command], **how).stdout

    def jobs(self, state="PENDING,RUNNING"):
        """Return the ids of benchfleet's jobs, by node."""
        rows = map(str.split, self.run("squeue", "-ht", state, "-o", "%i %j").splitlines())
        return {name.split("-", 2)[2]: job for job, name in rows if name.startswith("benchfleet-")}
