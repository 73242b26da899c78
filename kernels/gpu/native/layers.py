"""Prepares RMS norm and attention, and checks them against their formulas in float64."""

from functools import partial

import torch

from benchfleet.kernels.case import Case
from benchfleet.kernels.gpu.backend import Backend
from benchfleet.kernels.gpu.native import attention, reductions
from benchfleet.kernels.gpu.native.backend import Native
from benchfleet.kernels.gpu.native.card import Card, Tensor
from benchfleet.kernels.gpu.native.launch import tuned
from benchfleet.kernels.harness import Sampler, require_within
from benchfleet.kernels.tensor.cases import EPSILON, GROUP

_NORM_ERROR = 1e-5  # Of the largest element.
_ATTENTION_ERROR = 2e-3  # The same. A tensor core takes the weights in f16.


def prepare(case: Case, backend: Backend) -> Sampler:
    assert isinstance(backend, Native)  # No other back end lists these cases.
    torch.manual_seed(0)
    return (_attention if case.op == "attention" else _rmsnorm)(backend.card, *case.shape)


def _uniform(card: Card, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=card.device).uniform_(low, high)


def _check(sample: Sampler, result: Tensor, expected: Tensor, share: float) -> None:
    result.fill_(torch.nan)
    sample(1)
    require_within((result - expected).abs().max().item(), share * expected.abs().max().item())


def _rmsnorm(card: Card, outer: int, length: int, inner: int) -> Sampler:
    x, weights = _uniform(card, -10, 10, outer, length, inner), _uniform(card, 0.5, 1.5, length, 1)
    copies = card.copies(x, y := torch.empty_like(x), weights)
    _, sample = tuned(card, partial(reductions.variants, card, "rmsnorm"), copies)
    squares = x.double().square().mean(1, keepdim=True)
    _check(sample, y, x / (squares + EPSILON).sqrt() * weights, _NORM_ERROR)
    return sample


def _attention(card: Card, heads: int, tokens: int, size: int) -> Sampler:
    queries = _uniform(card, -3, 3, heads, size).half()
    keys, values = (_uniform(card, -1, 1, heads // GROUP, tokens, size).half() for _ in range(2))
    result = torch.empty(heads, size, device=card.device)
    copies = card.copies(queries, keys, values, result)
    _, sample = tuned(card, partial(attention.variants, card), copies)
    scores = queries.view(-1, GROUP, size).double() @ keys.double().mT * size**-0.5
    expected = (scores.softmax(-1) @ values.double()).view(heads, size)
    _check(sample, result, expected, _ATTENTION_ERROR)
    return sample
