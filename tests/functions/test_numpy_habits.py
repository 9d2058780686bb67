"""Code written for NumPy either works or is told what to write."""

import numpy as np
import pytest
from support import assert_close

import twinshade as ts

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e10, 2.0**31])
def test_python_floats_must_fit_an_integer_dtype(value):
    x = ts.arange(3)
    for call in (
        lambda: ts.asarray([1.0, value], dtype=int),
        lambda: x.__setitem__(0, value),
        lambda: ts.full(1, value, int),
        lambda: ts.pad(x, 1, constant_values=value),
    ):
        with pytest.raises(ts.RangeError, match="does not fit int32"):
            call()
    assert x.tolist() == [0, 1, 2]


def test_floats_that_fit_lose_their_fraction():
    assert ts.asarray([-0.9, 255.9], dtype=ts.uint8).tolist() == [0, 255]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32"])
def test_numpy_floats_are_cast_as_ours_are(dtype):
    floats = np.float32([np.nan, np.inf, -np.inf, 1e10, -1e10, 3e9, 300.7, -1.9])
    assert ts.asarray(floats, dtype).tolist() == ts.astype(floats, dtype).tolist()


def test_conveniences_at_their_edges(backend):
    assert ts.insert([1, 2, 3], [True, False, True], 9).tolist() == [9, 1, 2, 9, 3]
    assert ts.mgrid[[slice(2), slice(1)]].tolist() == [[[0], [1]], [[0], [0]]]
    assert ts.digitize([1, 2], []).tolist() == [0, 0]
    assert ts.polyval(np.uint8([200, 100, 3]), 2).item() == 1003
    assert ts.partition([], 0).shape == (0,)
    assert ts.ravel_multi_index(ts.asarray([[-1, 5], [1, -2]]), (2, 3)).tolist() == [1, 3]


def test_seeded_functions_repeat_only_when_seeded_again():
    def draws():
        r = ts.random
        return [x.tolist() for x in (r.rand(2), r.randn(2), r.randint(1000, size=2), r.random(2), r.choice(1000, 2))]

    ts.random.seed(3)
    first, second = draws(), draws()
    ts.random.seed(3)
    assert draws() == first
    assert all(a != b for a, b in zip(first, second, strict=True))
    with pytest.raises(ts.TraceError, match="key"):
        ts.jit(lambda x: x + ts.random.rand(2))(ts.zeros(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ts.random.normal(0.0, 1.0, 3), r"default_rng\(\).normal\(loc, scale, size\)"),
        (lambda: ts.random.uniform(0, 1, (2, 3)), r"default_rng\(\).uniform\(low, high, size\)"),
        (lambda: bool(ts.ones((2, 2))), "^bool: "),
        (lambda: ts.image.transform(ts.ones((1, 2, 2, 3)), ts.eye(3)), "transform_from_matrix"),
        (lambda: ts.image.transform(ts.ones((2, 2, 3)), ts.ones(8)), r"\[None\]"),
        (lambda: ts.pad([1], 1.5), "round"),
        (lambda: ts.argmax(5.0, axis=1), "out of range"),
        (lambda: ts.delete([1, 2], 2), "^delete: "),
        (lambda: ts.gradient([1, 2], 1, 1), "one number"),
        (lambda: ts.gradient([1, 2], [0, 1, 2]), "give 2"),
        (lambda: ts.insert([1, 2], 3, 0), "from -2 to 2"),
        (lambda: ts.unravel_index(6, (2, 3)), "out of range"),
        (lambda: ts.ravel_multi_index((-1, 0), (2, 3)), "0 or more"),
        (lambda: ts.fill_diagonal(np.eye(2), 0), "ts.asarray"),
        (lambda: ts.histogram([1], "auto"), "histogram_bin_edges"),
        (lambda: ts.mgrid[1:], "no end"),
        (lambda: ts.polyfit([1, 2], [1, 2], 2), "at least 3"),
        (lambda: ts.partition([1, 2], 2), "out of range"),
        (lambda: ts.select([[True]], []), "a choice for each"),
        (lambda: ts.histogram([1], range=(2, 1)), "low at most high"),
    ],
)
def test_errors_name_the_way_out(call, message):
    with pytest.raises(ts.TwinshadeError, match=message):
        call()


def test_a_scalar_has_a_place_along_axis_0():
    assert_close(ts.argmax(5.0, axis=0), np.int32(np.argmax(5.0, axis=0)))


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_an_infinite_tap_spoils_only_the_sums_that_hold_it(backend, name, mode):
    signal = np.arange(1.0, 6)
    for taps in [np.inf, 1], [1, 2, np.nan], [-np.inf, 1, 2, 3]:
        for pair in (signal, taps), (taps, signal):
            np.testing.assert_array_equal(getattr(ts, name)(*pair, mode), getattr(np, name)(*pair, mode))
