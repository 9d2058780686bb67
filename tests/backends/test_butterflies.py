"""The Fourier transform's WebGPU schedule, and its expansion, against NumPy. Conformance has many more lengths."""

import re

import numpy as np
import pytest
from case_check import in_a_batch, with_lengths
from support import assert_close, assert_transformed, pretending

import twinshade as ts
from twinshade.testing.cases import data


@pytest.mark.parametrize(
    ("shape", "axis", "capabilities", "passes"),
    [
        ((300, 7), 1, {}, 1),  # in registers alone
        ((2, 4096), 1, {}, 1),  # all the workgroup memory that is guaranteed
        ((5, 60, 3), 1, {}, 1),  # uneven stages, and a workgroup that is part empty
        ((1024, 9), 0, {}, 2),  # too long for eight side by side
        ((3, 34), 1, {}, 0),  # a prime that is too great for a thread
        ((300, 4), 1, {"binding_bytes": 2**13}, 0),  # a result that needs two bindings
    ],
)
def test_schedule_and_expansion(rng, shape, axis, capabilities, passes):
    x = data(rng, shape, "complex64")
    want = np.fft.fft(x.astype(complex), axis=axis)
    with pretending("webgpu", **capabilities), ts.profile() as profile:
        assert_transformed(ts.fft.fft(x, axis=axis), want)
    assert [launch.schedule for launch in profile.launches].count("butterflies") == passes
    with ts.use_backend("cpu"):
        assert_transformed(ts.fft.fft(x, axis=axis), want)


@pytest.mark.parametrize("transformed", [with_lengths, in_a_batch])
def test_real_signals_among_others(rng, transformed):
    x = data(rng, (5, 20, 3))
    for place in (pretending("webgpu"), ts.use_backend("cpu")):
        with place:
            assert_close(transformed(lambda x: ts.fft.ifft(x, 24, axis=1), x), np.fft.ifft(x, 24, axis=1))


def test_lengths_that_keep_changing(rng):
    """Eager plans are soon made for any size, which a transform's own length cannot be."""
    with ts.use_backend("cpu"):
        for shape in [*((3, n) for n in range(4, 10)), *((rows, 150) for rows in range(2, 9))]:
            x = data(rng, shape, "complex64")
            assert_transformed(ts.fft.fft(x), np.fft.fft(x.astype(complex)))


def test_a_barrier_parts_every_read_of_workgroup_memory_from_every_write():
    """Mesa would give the right answer without some of them."""
    source = ts.explain(ts.fft.fft, np.zeros(4096, "complex64"), backend="webgpu").launches[0].source
    uses = [
        {"write" if "] =" in line else "read" for line in re.findall(r".*board0\[.*", stretch)}
        for stretch in source.split("workgroupBarrier();")
    ]
    assert uses == [{"write"}, {"read"}] * 4


@pytest.mark.parametrize(("name", "shape", "passes"), [("fft2", (4096, 4096), 3), ("fft", (10**7,), 3)])
def test_passes_over_memory(name, shape, passes):
    plan = ts.explain(getattr(ts.fft, name), np.zeros(shape, "complex64"), backend="webgpu")
    assert [launch.schedule for launch in plan.launches] == ["butterflies"] * passes
