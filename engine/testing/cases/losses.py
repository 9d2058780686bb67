"""Losses."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.shared.dtypes import HostArray

from . import Case, Generator, data

_REDUCTIONS: dict[str, Any] = {"mean": np.mean, "sum": np.sum, "none": np.asarray}


def _log_softmax(x: HostArray, axis: int) -> HostArray:
    return x - np.logaddexp.reduce(x, axis, keepdims=True)


def _picked(logs: HostArray, labels: HostArray, axis: int) -> HostArray:
    return -np.take_along_axis(logs, np.expand_dims(labels, axis), axis).squeeze(axis)


def _smoothed(x: HostArray, labels: HostArray) -> HostArray:
    logs = _log_softmax(x, 1)
    return np.mean((0.8 * _picked(logs, labels, 1) - 0.2 * logs.mean(1))[labels != 2])


def _huber(x: HostArray, t: HostArray) -> HostArray:
    return np.where(abs(x - t) <= 0.7, (x - t) ** 2 / 2, 0.7 * (abs(x - t) - 0.35))


def _in_each_reduction(name: str, loss: Any, each: Any, *args: HostArray, differentiable: tuple[int, ...]) -> Case:
    return Case(
        name,
        lambda *given: [loss(*given, reduction=reduction) for reduction in _REDUCTIONS],
        lambda *given: [reduce(each(*given)) for reduce in _REDUCTIONS.values()],
        args,
        differentiable,
    )


def cases(rng: Generator) -> Iterator[Case]:
    x, labels = data(rng, (3, 5)), rng.integers(0, 5, 3, np.int32)
    shares = rng.dirichlet(np.ones(5), 3).astype(np.float32)
    of_labels: dict[str, Any] = {
        "cross_entropy": (ts.nn.cross_entropy, lambda x, labels: _picked(_log_softmax(x, 1), labels, 1)),
        "nll_loss": (ts.nn.nll_loss, partial(_picked, axis=1)),
    }
    for name, (loss, each) in of_labels.items():
        yield _in_each_reduction(name, loss, each, x, labels, differentiable=(0,))
    of_targets: dict[str, Any] = {
        "cross_entropy of probabilities": (ts.nn.cross_entropy, lambda x, t: -(t * _log_softmax(x, 1)).sum(1)),
        "binary_cross_entropy_with_logits": (
            ts.nn.binary_cross_entropy_with_logits,
            lambda x, t: np.logaddexp(0, x) - x * t,
        ),
        "mse_loss": (ts.nn.mse_loss, lambda x, t: (x - t) ** 2),
        "l1_loss": (ts.nn.l1_loss, lambda x, t: abs(x - t)),
        "huber_loss": (partial(ts.nn.huber_loss, delta=0.7), _huber),
    }
    for name, (loss, each) in of_targets.items():
        yield _in_each_reduction(name, loss, each, x, shares, differentiable=(0, 1))
    yield Case(
        "cross_entropy smoothed, on a middle axis, ignoring a label",
        partial(ts.nn.cross_entropy, axis=1, label_smoothing=0.2, ignore_index=2),
        _smoothed,
        (data(rng, (2, 4, 3)), np.array([[0, 2, 3], [1, 1, 2]], np.int32)),
        (0,),
    )
    yield Case(
        "cross_entropy with masked classes",
        lambda x, labels, shares: [ts.nn.cross_entropy(x, labels), ts.nn.cross_entropy(x, shares)],
        lambda *_: [np.log(2), np.log(2)],
        (np.array([[300, -np.inf, 300]], np.float32), np.array([2], np.int32), np.array([[0.5, 0, 0.5]], np.float32)),
    )
