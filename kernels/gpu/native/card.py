"""One of PyTorch's devices: finding it, and timing work on it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from itertools import cycle, islice
from typing import Any

import torch

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.gpu.cards import list_cards
from benchfleet.kernels.gpu.names import INTERPRETER, Adapter, adapter_index
from benchfleet.kernels.gpu.native.requirements import require_cuda
from benchfleet.kernels.gpu.timing import copies_needed
from benchfleet.kernels.harness import Sampler
from benchfleet.kernels.vector.target import Unsupported

Tensor = Any
Call = Callable[[], object]


class Card:
    """A Card is a CUDA, ROCm or MPS device; or the CPU, where Triton's interpreter runs."""

    def __init__(self, device: str = "cpu", adapter: Adapter = INTERPRETER) -> None:
        self.device, self.adapter = torch.device(device), adapter
        self.has_events = self.device.type == "cuda"  # ROCm has that type too.
        # NVIDIA's compute capability, such as (9, 0), and the number of multiprocessors.
        self.capability: tuple[int, int] | None = None
        self.processors = 1
        if self.has_events and not torch.version.hip:
            facts = torch.cuda.get_device_properties(self.device)
            self.capability = facts.major, facts.minor
            self.processors = facts.multi_processor_count
        # cuBLAS keeps a workspace for each stream, so all graphs are captured on this one.
        self._capturing = torch.cuda.Stream(self.device) if self.has_events else None

    def is_at_least(self, capability: tuple[int, int]) -> bool:
        return self.capability is not None and self.capability >= capability

    def current(self) -> AbstractContextManager[object]:
        """Make this the card that this thread's kernels, graphs and events go to."""
        return torch.cuda.device(self.device) if self.has_events else nullcontext()

    def wait(self) -> None:
        with self.current():
            getattr(torch, self.device.type).synchronize()

    def upload(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device, copy=True)

    def copies(self, *tensors: Tensor) -> list[Sequence[Tensor]]:
        """Return the tensors, and then enough copies of them to pass the card's cache."""
        count = copies_needed(self.adapter, sum(tensor.nbytes for tensor in tensors))
        return [tensors, *([tensor.clone() for tensor in tensors] for _ in range(count - 1))]

    def sampler(self, *calls: Call) -> Sampler:
        """Make the first call, which compiles what it needs. The sampler makes them in turn."""
        self.wait()
        with self.current(), self._on_capturing_stream():
            calls[0]()  # A capture could not set up cuBLAS's workspace.
        self.wait()
        return self._by_events(calls) if self.has_events else self._by_clock(calls)

    def _on_capturing_stream(self) -> AbstractContextManager[object]:
        return torch.cuda.stream(self._capturing) if self.has_events else nullcontext()

    def _by_events(self, calls: Sequence[Call]) -> Sampler:
        """Replay the calls as a graph, since Python starts a kernel more slowly than most run."""

        @lru_cache(maxsize=4)
        def graph_of(count: int) -> Any:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self._capturing):
                for call in islice(cycle(calls), count):
                    call()
            graph.replay()  # The first replay also sends the graph to the card.
            return graph

        def sample(count: int) -> float:
            with self.current():
                graph = graph_of(count)
                start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                start.record()
                graph.replay()
                end.record()
                end.synchronize()
                return float(start.elapsed_time(end)) / 1000

        return sample

    def _by_clock(self, calls: Sequence[Call]) -> Sampler:
        def sample(count: int) -> float:
            self.wait()
            start = time.perf_counter()
            for call in islice(cycle(calls), count):
                call()
            self.wait()
            return time.perf_counter() - start

        return sample


@lru_cache
def open_card(member: str) -> Card:
    known = [adapter for adapter, _ in list_cards()]
    ours = known[index := adapter_index(member, known)]
    if ours.backend == "Metal" and torch.backends.mps.is_available():
        return Card("mps", ours)
    if ours.uuid:
        require_cuda()
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    seen = list(map(torch.cuda.get_device_properties, range(count)))
    return Card(f"cuda:{place_among(seen, ours, known[:index])}", ours)


def place_among(seen: Sequence[Any], ours: Adapter, earlier: Sequence[Adapter]) -> int:
    """Return a card's number in PyTorch: by its UUID, or else by its place among its namesakes."""
    if ours.uuid:
        alike = [i for i, card in enumerate(seen) if f"GPU-{card.uuid}" == ours.uuid]
    else:
        alike = [i for i, card in enumerate(seen) if card.name == ours.name.partition(" (")[0]]
        alike = alike[sum(card.name == ours.name for card in earlier) :]
    if not alike:
        raise Unsupported(
            f"PyTorch does not see {ours.name}: it is not built for that card, "
            "or a variable such as CUDA_VISIBLE_DEVICES hides it"
        )
    return alike[0]


@contextmanager
def skipping_without_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise Unsupported("the GPU has too little free memory for it") from None
