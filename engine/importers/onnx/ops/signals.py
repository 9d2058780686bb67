"""Fourier transforms. A last axis of 1 holds real numbers, and one of 2 their real and imaginary parts."""

from functools import partial

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.limits import check_shape
from twinshade.importers.onnx.lowering import Number, lowers
from twinshade.importers.onnx.ops.casts import widened
from twinshade.importers.onnx.tensors import DTYPES
from twinshade.shared.shapes import normal_axis


@lowers("DFT", since=20)
def dft(x: Array, length: Number = None, axis: Number = -2, *, inverse: int = 0, onesided: int = 0) -> Array:
    parts = widened(x)
    signal = parts[..., 0] if x.shape[-1] == 1 else parts[..., 0] + 1j * parts[..., 1]
    transform = getattr(ts.fft, f"{'i' if inverse else ''}{'r' if onesided else ''}fft")
    y = transform(signal, n=length, axis=normal_axis("DFT", axis, x.ndim))
    return ts.astype(y[..., None] if inverse and onesided else ts.stack([ts.real(y), ts.imag(y)], axis=-1), x.dtype)


lowers("DFT")(partial(dft, axis=1))


@lowers("STFT")
def stft(x: Array, step: Number, window: Array | None = None, length: Number = None, *, onesided: int = 1) -> Array:
    x = x[..., None] if x.ndim == 2 else x
    length = length or (x.shape[1] if window is None else len(window))
    frames = ts.nn.unfold(x, length, strides=step)
    return dft(frames if window is None else frames * window[:, None], onesided=onesided)


@lowers("MelWeightMatrix")
def mel_weight_matrix(
    bands: Number, length: Number, rate: Number, lowest: Number, highest: Number, *, output_datatype: int = 1
) -> Array:
    """Triangles, each from its lower neighbour's peak to its upper neighbour's, evenly spaced in mels."""
    bins, _ = check_shape("the result", [length // 2 + 1, bands])
    low, high = np.log1p(np.array([lowest, highest]) / 700)
    hertz = 700 * ts.expm1(ts.arange(bands + 2) * float((high - low) / (bands + 2)) + float(low))
    peaks = ts.floor((length + 1) * hertz / rate)
    left, centre, right, frequency = peaks[:-2], peaks[1:-1], peaks[2:], ts.arange(bins)[:, None]
    slope = ts.where(frequency < centre, (frequency - left) / (centre - left), (right - frequency) / (right - centre))
    return ts.astype(ts.where(frequency == centre, 1, ts.maximum(slope, 0)), DTYPES[output_datatype])
