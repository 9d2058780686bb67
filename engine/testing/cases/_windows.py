"""NumPy references for sliding windows, channels-last, with explicit (before, after) padding."""

from collections.abc import Sequence

import numpy as np

from twinshade.shared.dtypes import HostArray

Pairs = Sequence[tuple[int, int]]


def patches(
    x: HostArray, size: Sequence[int], strides: Sequence[int], padding: Pairs, dilation: int = 1, fill: float = 0
) -> HostArray:
    """(batch, *places, taps, channels)."""
    padded = np.pad(x, [(0, 0), *padding, (0, 0)], constant_values=fill)
    spans = [(n - 1) * dilation + 1 for n in size]
    views = np.lib.stride_tricks.sliding_window_view(padded, spans, tuple(range(1, x.ndim - 1)))
    every = slice(None)
    taken = views[every, *(slice(None, None, s) for s in strides), every, *[slice(None, None, dilation)] * len(size)]
    return taken.reshape(*taken.shape[: x.ndim], int(np.prod(size))).swapaxes(-1, -2)


def conv(
    x: HostArray, weights: HostArray, strides: Sequence[int], padding: Pairs, dilation: int = 1, groups: int = 1
) -> HostArray:
    taps = weights.reshape(-1, *weights.shape[-2:])
    inputs = np.split(patches(x, weights.shape[:-2], strides, padding, dilation), groups, -1)
    return np.concatenate([np.tensordot(a, w, 2) for a, w in zip(inputs, np.split(taps, groups, -1), strict=True)], -1)


def conv_transpose(
    x: HostArray, weights: HostArray, strides: Sequence[int], padding: Pairs, dilation: int = 1, groups: int = 1
) -> HostArray:
    """An ordinary convolution, by the mirrored weights, of the input spread out with zeros."""
    spread = np.zeros((len(x), *((n - 1) * s + 1 for n, s in zip(x.shape[1:], strides, strict=False)), x.shape[-1]))
    spread[:, *(slice(None, None, s) for s in strides)] = x
    mirrored = np.flip(weights, tuple(range(len(strides))))
    swapped = np.concatenate([w.swapaxes(-1, -2) for w in np.split(mirrored, groups, -1)], -1)
    reaches = [(n - 1) * dilation for n in weights.shape[:-2]]
    widths = [(reach - before, reach - after) for reach, (before, after) in zip(reaches, padding, strict=True)]
    return conv(spread, swapped, [1] * len(strides), widths, dilation, groups)
