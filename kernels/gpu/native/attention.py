"""Attention for one new token, over a cache of keys and values.

The tokens are split among programs, so that a few heads still keep every multiprocessor reading.
A second kernel then joins the parts' sums.
"""

from dataclasses import dataclass

import torch
import triton
import triton.language as tl

from benchfleet.kernels.gpu.native.card import Card, Tensor
from benchfleet.kernels.gpu.native.launch import Launch, await_previous
from benchfleet.kernels.tensor.cases import GROUP, PAGE

_GROUP, _PAGE = tl.constexpr(GROUP), tl.constexpr(PAGE)
_ROWS = tl.constexpr(16)  # The fewest that a tensor core multiplies. Those past a group are zeros.
_SPLITS = ((64, 2), (32, 3), (16, 4))  # Each variant's most parts, and its pipeline's stages.


@triton.jit
def _attend_to_part(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    sums: tl.tensor,
    logs: tl.tensor,
    tokens: tl.constexpr,
    size: tl.constexpr,
    padded: tl.constexpr,
    parts: tl.constexpr,
    early: tl.constexpr,
) -> None:
    """Store a part's weighted mean of values, and the logarithm of its weights' sum."""
    await_previous(early)
    group, part = tl.program_id(0) // parts, tl.program_id(0) % parts
    heads, live = group * _GROUP + tl.arange(0, _ROWS), tl.arange(0, _ROWS) < _GROUP
    across = tl.arange(0, padded)[None, :]
    inside = live[:, None] & (across < size)
    query = tl.load(queries + heads[:, None] * size + across, inside, 0.0)
    top, total = tl.full((_ROWS,), -3e38, tl.float32), tl.zeros((_ROWS,), tl.float32)
    mean = tl.zeros((_ROWS, padded), tl.float32)
    for start in range(part * _PAGE, tokens, parts * _PAGE):
        at = (group.to(tl.int64) * tokens + start + tl.arange(0, _PAGE)[:, None]) * size + across
        scores = tl.dot(query, tl.trans(tl.load(keys + at, across < size, 0.0))) * size**-0.5
        higher = tl.maximum(top, tl.max(scores, 1))
        weights, fading = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        page = tl.load(values + at, across < size, 0.0)
        mean = tl.dot(weights.to(tl.float16), page, mean * fading[:, None])
        top, total = higher, total * fading + tl.sum(weights, 1)
    tl.store(sums + (heads[:, None] * parts + part) * size + across, mean / total[:, None], inside)
    tl.store(logs + heads * parts + part, top + tl.log(total), live)


@triton.jit
def _join(
    sums: tl.tensor,
    logs: tl.tensor,
    result: tl.tensor,
    size: tl.constexpr,
    padded: tl.constexpr,
    parts: tl.constexpr,
    early: tl.constexpr,
) -> None:
    await_previous(early)
    head, across = tl.program_id(0), tl.arange(0, padded)
    rows = head * parts + tl.arange(0, parts)
    log_weights = tl.load(logs + rows)
    weights = tl.exp(log_weights - tl.max(log_weights, 0))
    means = tl.load(sums + rows[:, None] * size + across[None, :], across[None, :] < size, 0.0)
    joined = tl.sum(means * weights[:, None], 0) / tl.sum(weights, 0)
    tl.store(result + head * size + across, joined, across < size)


@dataclass(frozen=True)
class Attention:
    attend: Launch
    join: Launch

    def __call__(self) -> None:
        self.attend()
        self.join()


def variants(
    card: Card, queries: Tensor, keys: Tensor, values: Tensor, result: Tensor
) -> list[Attention]:
    """Keys and values are groups x tokens x head size."""
    (heads, size), tokens = queries.shape, keys.shape[1]

    def variant(most_parts: int, stages: int) -> Attention:
        parts = min(most_parts, 1 << (tokens // PAGE).bit_length() - 1)  # Each has a page or more.
        sums = torch.empty(heads, parts, size, device=queries.device)
        logs = torch.empty(heads, parts, device=queries.device)
        sizes = size, triton.next_power_of_2(size), parts
        arguments = queries, keys, values, sums, logs, tokens, *sizes
        return Attention(
            Launch(card, _attend_to_part, len(keys) * parts, arguments, {"num_stages": stages}),
            Launch(card, _join, heads, (sums, logs, result, *sizes), {}),
        )

    return [variant(*split) for split in _SPLITS]
