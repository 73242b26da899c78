"""Other libraries' matrix products. They bring their own threads, set when the process starts."""

import os
import threading
import time
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import as_strided

from benchfleet.kernels.case import Case
from benchfleet.kernels.harness import Sampler, Team, Workload, wall_clock
from benchfleet.kernels.matmul.operands import Operands
from benchfleet.kernels.vector.target import Unsupported

_ONNX_INT8, _ONNX_INT32 = 3, 6  # Values of ONNX's TensorProto.DataType.


def prepare(case: Case, team: Team) -> Workload:
    if case.op != "blas" and find_spec(case.op) is None:
        raise Unsupported(f"{case.op} is not installed")
    if case.settings.isa:
        raise Unsupported(f"{case.op} picks its own instructions")
    operands = Operands.of(case, team)
    sample = {"blas": _blas, "onnxruntime": _onnxruntime, "torch": _torch}[case.op](operands, team)
    pin_library_threads(team)  # Those that it starts later inherit the caller's single CPU,
    sample(1)
    pin_library_threads(team)  # so they are spread too.
    operands.check()
    return Workload(sample)


def pin_library_threads(team: Team) -> None:
    """Spread the threads that Python did not start over the team's other CPUs, on Linux."""
    ours = {thread.native_id for thread in threading.enumerate()}
    theirs = sorted({int(task.name) for task in Path("/proc/self/task").glob("*")} - ours)
    for thread, cpu in zip(theirs, cycle(team.placement.cpus[1:] or team.placement.cpus)):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread, {cpu})


def _blas(operands: Operands, team: Team) -> Sampler:
    def sample(repeats: int) -> float:
        start = time.perf_counter()
        # A stack of one matrix many times over keeps the repeat loop inside NumPy.
        a, c = (
            as_strided(matrix, (repeats, *matrix.shape), (0, *matrix.strides))
            for matrix in (operands.a, operands.c)
        )
        np.matmul(a, operands.b, out=c)
        return time.perf_counter() - start

    return sample


def _torch(operands: Operands, team: Team) -> Sampler:
    import torch

    torch.set_num_threads(team.size)
    a, b, c = map(torch.from_numpy, (operands.a, operands.b, operands.c))
    return wall_clock(partial(torch._int_mm, a, b, out=c))


def _onnxruntime(operands: Operands, team: Team) -> Sampler:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or it reports to Microsoft as it loads.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = team.size
    session = onnxruntime.InferenceSession(_matmul_model(), options, ["CPUExecutionProvider"])
    binding, c = session.io_binding(), operands.c
    binding.bind_cpu_input("a", operands.a)
    binding.bind_cpu_input("b", operands.b)
    binding.bind_output("c", "cpu", 0, c.dtype, c.shape, c.ctypes.data)
    return wall_clock(partial(session.run_with_iobinding, binding))


def _matmul_model() -> bytes:
    """Return an ONNX model of one MatMulInteger node, encoded here so that `onnx` is not needed."""

    def field(number: int, value: bytes | int) -> bytes:  # Protobuf; every length is under 128.
        if isinstance(value, int):
            return bytes([number << 3, value])
        return bytes([number << 3 | 2, len(value)]) + value

    def tensor(number: int, name: bytes, element: int) -> bytes:
        return field(number, field(1, name) + field(2, field(1, field(1, element))))

    node = field(1, b"a") + field(1, b"b") + field(2, b"c") + field(4, b"MatMulInteger")
    inputs = tensor(11, b"a", _ONNX_INT8) + tensor(11, b"b", _ONNX_INT8)
    graph = field(1, node) + field(2, b"matmul") + inputs + tensor(12, b"c", _ONNX_INT32)
    return field(1, 8) + field(7, graph) + field(8, field(2, 13))  # IR version, graph, opset.
