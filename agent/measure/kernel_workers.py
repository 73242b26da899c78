"""Starts the workers of the built-in suites, each with the variables that its cases need."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.process import Worker
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels.case import Case
from benchfleet.kernels.matmul.cases import ALL_FORCING_VARIABLES, LIBRARIES

THREAD_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
)
# Names, and with a last _ prefixes. All else is withheld: secrets, and Ray's own settings.
_INHERITED = (
    "PATH",
    "LANG",
    "LANGUAGE",
    "LC_",
    "TMPDIR",
    "LD_LIBRARY_PATH",
    "QEMU_CPU",
    "OPENBLAS_",
)
_INHERITED_BY_DRIVERS = ("VK_", "CUDA_", "HIP_", "ROCR_", "HSA_", "MESA_", "XDG_RUNTIME_DIR")
_INHERITED_BY_TRITON = ("TRITON_", "CC", "CPATH", "C_INCLUDE_PATH", "LIBRARY_PATH")


def inherited_variables(node: NodeSettings) -> dict[str, str]:
    kept = (*_INHERITED, *_INHERITED_BY_DRIVERS, *_INHERITED_BY_TRITON, *ALL_FORCING_VARIABLES)
    prefixes = tuple(name for name in kept if name.endswith("_"))
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in kept or name.startswith(prefixes)
    }
    return {**inherited, "HOME": node.home}


def start_worker(
    node: NodeSettings, variables: Mapping[str, str] | None = None, cpus: Sequence[int] = ()
) -> Worker:
    environment = {**inherited_variables(node), **(variables or {})}
    return Worker(node.python, ["built_in", node.source], environment, cpus or node.cpus)


def compile_cache(node: NodeSettings, machine: Machine) -> Path:
    return Path(node.cache, "kernels", machine.environment["kernels"])


@dataclass(frozen=True, order=True)
class WorkerSettings:
    """What is set for a whole worker process. A case with other settings needs another worker."""

    isa: str
    library_threads: str  # Libraries' idle threads spin, so they stay out of other cases' way.
    library: str
    device: str = ""

    @classmethod
    def of(cls, case: Case) -> "WorkerSettings":
        if case.on_device:
            library = case.op if case.op in LIBRARIES else ""
            return cls("", "", library, f"{case.settings.device} {case.settings.backend}")
        settings, shared = case.settings, case.op == "blas" and case.settings.threads == 1
        if case.op not in LIBRARIES or shared:
            return cls(settings.isa or "", "", "")
        return cls(settings.isa or "", f"{settings.threads} {settings.core}", case.op)
