"""Python's allocations and native ones, by the line that made them, as memray tracks them."""

from __future__ import annotations

import gc
import os
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from importlib import import_module, machinery, util
from pathlib import Path
from typing import Any

from .probes import Probe

_FREES = {"FREE", "MUNMAP", "PYMALLOC_FREE"}


def can_track(spare: str) -> bool:
    """Return whether this interpreter has memray, or can load the one in the folder `spare`."""
    built_for_it = Path(spare, "memray", "_memray" + machinery.EXTENSION_SUFFIXES[0]).exists()
    return built_for_it or util.find_spec("memray") is not None


class _Tracking(Probe):
    """`take` returns pairs of a stack and its weight. A frame is a function, a file and a line."""

    with_native_frames, file_format = False, "ALL_ALLOCATIONS"

    def __init__(self, spare: str) -> None:
        with _last_on_path(spare):
            self._memray = import_module("memray")
        self._weights: Counter[tuple[Any, ...]] = Counter()

    def __enter__(self) -> None:
        gc.collect()
        descriptor, self._file = tempfile.mkstemp(prefix="benchfleet-", suffix=".memray")
        os.close(descriptor)
        self._tracker = self._memray.Tracker(
            destination=self._memray.FileDestination(self._file, True, compress_on_exit=False),
            trace_python_allocators=True,
            native_traces=self.with_native_frames,
            file_format=self._memray.FileFormat[self.file_format],
        )
        self._tracker.__enter__()

    def __exit__(self, *_: object) -> None:
        self._tracker.__exit__(None, None, None)
        try:
            with self._memray.FileReader(self._file) as reader:
                self._read(reader)
        finally:
            Path(self._file).unlink()

    def _read(self, reader: Any) -> None:
        raise NotImplementedError

    def take(self) -> list[Any]:
        weights, self._weights = self._weights, Counter()
        return [[stack[::-1], weight] for stack, weight in weights.items()]


class Allocations(_Tracking):
    def _read(self, reader: Any) -> None:
        frees = {int(self._memray.AllocatorType[name]) for name in _FREES}
        counts, examples = Counter[int](), {}
        for record in reader.get_allocation_records():
            if record.allocator not in frees:
                counts[record.stack_id] += 1
                examples[record.stack_id] = record
        for stack, record in examples.items():
            self._weights[tuple(record.stack_trace())] += counts[stack]


class BytesAtPeak(_Tracking):
    takes_first_call, with_native_frames = True, True
    file_format = "AGGREGATED_ALLOCATIONS"

    def _read(self, reader: Any) -> None:
        for record in reader.get_high_watermark_allocation_records(merge_threads=True):
            self._weights[tuple(record.hybrid_stack_trace())] += record.size


class BytesKept(_Tracking):
    with_native_frames, file_format = True, "AGGREGATED_ALLOCATIONS"

    def __exit__(self, *failure: object) -> None:
        gc.collect()
        super().__exit__(*failure)

    def _read(self, reader: Any) -> None:
        for record in reader.get_leaked_allocation_records(merge_threads=True):
            self._weights[tuple(record.hybrid_stack_trace())] += record.size


@contextmanager
def _last_on_path(folder: str) -> Any:
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path.pop()
