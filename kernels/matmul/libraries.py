"""Other libraries' matrix products. They bring their own threads, set when the process starts."""

import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from numpy.lib.stride_tricks import as_strided
from threadpoolctl import threadpool_info

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.case import Case
from benchfleet.kernels.harness import Sampler, Team, Workload, wall_clock
from benchfleet.kernels.matmul import onnx_models
from benchfleet.kernels.matmul.cases import FORCING_VARIABLES, POOL_ROWS, weight_bytes
from benchfleet.kernels.matmul.operands import Operands
from benchfleet.kernels.matmul.weights import Weights, check_rows, matrix_count
from benchfleet.kernels.suite import BLOCK
from benchfleet.kernels.vector.target import Unsupported

_Prepared = tuple[Workload, Callable[[], None]]  # With the check of its output.

_ONNX_KERNEL = "ONNX Runtime does not name its kernel"
_MOST_NODES, _LARGEST_MODEL = 1024, 1800 << 20  # Protobuf ends at 2 GiB.
_ROUNDED_ACTIVATIONS = 0.02  # The error allowed a library, which rounds them in its own way.


def prepare(case: Case, team: Team) -> Workload:
    if case.op != "blas" and find_spec(case.op) is None:
        raise Unsupported(f"{case.op} is not installed")
    if case.settings.isa:
        raise Unsupported(f"{case.op} picks its own instructions")
    workload, check = {"blas": _blas, "onnxruntime": _onnxruntime, "torch": _torch}[case.op](
        case, team
    )
    pin_library_threads(team)  # Those that it starts later inherit the caller's single CPU,
    workload.sample(1)
    pin_library_threads(team)  # so they are spread too.
    check()
    forced = [name for name in FORCING_VARIABLES[case.op] if os.environ.get(name)]
    settings = "".join(f", with {name}={os.environ[name]}" for name in forced)
    return replace(workload, note=f"{workload.note}{settings}")


def pin_library_threads(team: Team) -> None:
    """Spread the threads that Python did not start over the team's other CPUs, on Linux."""
    ours = {thread.native_id for thread in threading.enumerate()}
    theirs = sorted({int(task.name) for task in Path("/proc/self/task").glob("*")} - ours)
    for thread, cpu in zip(theirs, cycle(team.placement.cpus[1:] or team.placement.cpus)):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread, {cpu})


def _blas(case: Case, team: Team) -> _Prepared:
    operands = Operands.of(case, team)

    def sample(repeats: int) -> float:
        start = time.perf_counter()
        # A stack of one matrix many times over keeps the repeat loop inside NumPy.
        a, c = (
            as_strided(matrix, (repeats, *matrix.shape), (0, *matrix.strides))
            for matrix in (operands.a, operands.c)
        )
        np.matmul(a, operands.b, out=c)
        return time.perf_counter() - start

    return Workload(sample, note=_blas_kernel()), operands.check


def _blas_kernel() -> str:
    """Say which BLAS NumPy uses, and which of its kernels that chose for this CPU."""
    for found in threadpool_info():
        # SciPy's wheels bring a BLAS of their own, in scipy.libs/ or scipy/.dylibs/.
        is_scipys = re.search(r"/scipy(\.libs|/\.dylibs)/", found["filepath"])
        if found["user_api"] == "blas" and not is_scipys:
            kernel = found.get("architecture")
            chosen = f"chose its {kernel} kernel" if kernel else "does not name its kernel"
            return f"{found['internal_api']} {found['version']} {chosen}"
    name = np.show_config("dicts")["Build Dependencies"]["blas"]["name"]
    return f"{name} does not name its kernel"


def _torch(case: Case, team: Team) -> _Prepared:
    import torch

    torch.set_num_threads(team.size)
    operands = Operands.of(case, team)
    arrays = operands.a, operands.b, operands.c
    if case.dtype == "bf16":  # PyTorch does not know NumPy's form of it.
        a, b, c = (torch.from_numpy(array.view(np.int16)).view(torch.bfloat16) for array in arrays)
    else:
        a, b, c = map(torch.from_numpy, arrays)
    multiply = partial(torch.mm if case.dtype == "bf16" else torch._int_mm, a, b, out=c)
    return Workload(wall_clock(multiply), note=_torch_kernel(multiply)), operands.check


def _torch_kernel(multiply: Callable[[], object]) -> str:
    """Say which kernel PyTorch runs. oneDNN names its own only on the standard output."""
    import torch

    if torch.backends.mkldnn.is_available():
        with TemporaryFile("w+") as log:
            standard_output = os.dup(1)
            os.dup2(log.fileno(), 1)
            try:
                with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
                    multiply()
            finally:
                os.dup2(standard_output, 1)
                os.close(standard_output)
            log.seek(0)
            if found := re.search(r",exec,cpu,(\w+),([^,]*)", log.read()):
                return f"oneDNN chose its {found[2] or found[1]} kernel"
    return f"PyTorch names no kernel; its own code is for {torch.backends.cpu.get_cpu_capability()}"


def _onnxruntime(case: Case, team: Team) -> _Prepared:
    if case.has_weights:
        return _onnxruntime_weights(case, team)
    operands = Operands.of(case, team)
    inputs, outputs = {"a": operands.a, "b": operands.b}, {"c": operands.c}
    sample = _onnx_sampler(onnx_models.integer_product(), inputs, outputs, team)
    return Workload(sample, note=_ONNX_KERNEL), operands.check


def _onnxruntime_weights(case: Case, team: Team) -> _Prepared:
    """One model holds all the matrices, so a call takes its share of the time of a run."""
    (m, tokens, k), weights = case.shape, Weights.of(case)
    count = matrix_count(case, weight_bytes(case), team.placement.cpus)
    if count > _MOST_NODES or count * weight_bytes(case) > _LARGEST_MODEL:
        raise Unsupported(f"the {count} matrices that pass the caches do not fit in one ONNX model")
    drawn = np.random.default_rng(1).integers(POOL_ROWS, size=(count, m))
    levels = (weights.values + 8).view(np.uint8).reshape(POOL_ROWS, k // BLOCK, BLOCK)
    nibbles, scales = levels[..., ::2] | levels[..., 1::2] << 4, weights.scales.astype(np.float32)
    model = onnx_models.four_bit_products([(nibbles[rows], scales[rows]) for rows in drawn])
    outputs = {f"c{index}": np.zeros((tokens, m), np.float32) for index in range(count)}
    run = _onnx_sampler(model, {"a": weights.activations}, outputs, team)

    def sample(calls: int) -> float:
        runs = -(-calls // count)
        return run(runs) * calls / (runs * count)

    def check() -> None:
        products = weights.products(weights.activations)
        for result, rows in zip(outputs.values(), drawn, strict=True):
            check_rows(result, products, rows, _ROUNDED_ACTIVATIONS)

    return Workload(sample, note=_ONNX_KERNEL, least_calls=count), check


def _onnx_sampler(
    model: bytes, inputs: Mapping[str, Array], outputs: Mapping[str, Array], team: Team
) -> Sampler:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or it reports to Microsoft as it loads.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = team.size
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for name, array in outputs.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    # The binding has only the outputs' addresses, so the function keeps the arrays alive.
    return wall_clock(lambda _keep=outputs: session.run_with_iobinding(binding))  # type: ignore[misc]
