"""What PyTorch and Triton need of a node with an NVIDIA card, each with its remedy."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pynvml
import torch

from benchfleet.kernels.vector.target import Unsupported

_FIRST_DRIVERS = {11: 450, 12: 525, 13: 580}  # By the major version of CUDA.


def require_cuda() -> None:
    """Raise Unsupported if this build of PyTorch cannot work with NVIDIA's driver here."""
    if torch.cuda.is_available():  # NVIDIA's compatibility package can make an old driver do.
        return
    if not torch.version.cuda:
        raise Unsupported(
            f"PyTorch {torch.__version__} is built without CUDA: install a CUDA build"
        )
    pynvml.nvmlInit()
    needed = int(torch.version.cuda.partition(".")[0])
    offered = pynvml.nvmlSystemGetCudaDriverVersion() // 1000
    if offered < needed:
        first = _FIRST_DRIVERS.get(needed)
        driver = f"NVIDIA's driver {first} or later" if first else "a newer driver from NVIDIA"
        raise Unsupported(
            f"PyTorch {torch.__version__} is built for CUDA {needed}, which needs {driver}, and "
            f"this node has {pynvml.nvmlSystemGetDriverVersion()}: "
            f"upgrade the driver, or install PyTorch's build for CUDA {offered}"
        )


def require_c_toolchain() -> None:
    """Raise Unsupported if Triton cannot build the C module through which it starts kernels."""
    if chosen := os.environ.get("CC"):
        if not shutil.which(chosen):
            raise Unsupported(f"Triton needs a C compiler, and CC names no program: {chosen}")
    elif not (shutil.which("gcc") or shutil.which("clang")):
        raise Unsupported("Triton needs a C compiler: install gcc or clang, or name one in CC")
    of_python = sysconfig.get_path("include", "posix_prefix")
    listed = (os.environ.get(name, "").split(os.pathsep) for name in ("CPATH", "C_INCLUDE_PATH"))
    folders = [of_python, *(folder for folders in listed for folder in folders if folder)]
    if not any(Path(folder, "Python.h").exists() for folder in folders):
        package = f"python{sys.version_info.major}.{sys.version_info.minor}-dev"
        raise Unsupported(
            f"Triton needs Python's headers, and {of_python} has no Python.h: install {package}, "
            "or your system's package like it"
        )
