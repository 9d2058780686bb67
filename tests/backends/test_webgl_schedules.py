"""Every schedule that the WebGL target lists, for this device and for hardware, against NumPy."""

import numpy as np
import pytest
from case_check import with_lengths
from numpy.lib.stride_tricks import sliding_window_view
from webgl_schedules import check_all

import twinshade as ts
from twinshade.backends.common import target
from twinshade.backends.webgl import glsl
from twinshade.backends.webgl.schedules.kinds import Products, Slide, Windows
from twinshade.runtime.choice import current_choice


def windows(x, size, stride, pad, fill=0):
    padded = np.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)), constant_values=fill)
    return sliding_window_view(padded, size, (1, 2))[:, ::stride, ::stride]


def convolution(shape, size, features, stride, pad):
    return (
        lambda x, w, b: ts.nn.conv2d(x, w, strides=stride, padding=[(pad, pad)] * 2) + b,
        lambda x, w, b: np.einsum("nyxcij,ijcf->nyxf", windows(x, size, stride, pad), w) + b,
        [shape, (*size, shape[-1], features), (features,)],
    )


def depthwise(shape, size, stride, pad):
    return (
        lambda x, w: ts.nn.conv2d(x, w, strides=stride, padding=[(pad, pad)] * 2, groups=shape[-1]) * 2,
        lambda x, w: np.einsum("nyxcij,ijc->nyxc", windows(x, size, stride, pad), w[:, :, 0]) * 2,
        [shape, (*size, 1, shape[-1])],
    )


def both(fn, *shapes):
    return fn, fn, shapes


# Each has a function, its NumPy twin, the arguments' shapes, and a schedule that must be among those listed.
CASES = {
    "ragged product": (*both(lambda a, b, c: a @ b + c, (2, 13, 37), (2, 37, 22), (22,)), Products(8)),
    "transposed product": (*both(lambda a, b: a.T @ b.T, (24, 3), (5, 24)), Products(4)),
    "convolution": (*convolution((2, 5, 11, 8), (3, 3), 7, 1, 1), Products(8, Slide(3, 8))),
    "strided RGB": (*convolution((1, 9, 19, 3), (3, 3), 10, 2, 1), Products(8, Slide(3, 3), packs=True)),
    "depthwise": (*depthwise((2, 5, 11, 12), (3, 3), 1, 1), Windows(8, 3)),
    "strided depthwise": (*depthwise((1, 4, 7, 4), (2, 5), 2, 2), Windows(4, 5)),
    "pooling": (
        lambda x: ts.nn.max_pool(x, 3, strides=1, padding="same"),
        lambda x: windows(x, (3, 3), 1, 1, -np.inf).max((-1, -2)),
        [(1, 3, 9, 4)],
        Windows(8, 3),
    ),
}


@pytest.mark.parametrize("is_hardware", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_every_listed_schedule(name, is_hardware, rng):
    fn, reference, shapes, listed = CASES[name]
    args = [rng.standard_normal(shape, np.float32) for shape in shapes]
    assert listed in check_all(fn, reference, args, is_hardware)


@pytest.mark.parametrize("strips", [1, 3, 5, 63, 65, 129, 193])
@pytest.mark.parametrize("launch_work", [2**33, 2**13])
def test_strips_that_end_anywhere_in_a_pair_of_rows(strips, launch_work, rng, monkeypatch):
    """Textures are 8 or 128 wide here, and little work for each launch cuts them into bands."""
    monkeypatch.setattr(glsl, "LAUNCH_WORK", launch_work)
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((strips * 8 - 1, 16), (16, 8)))
    target._generate.cache_clear()
    try:
        assert Products(8) in check_all(ts.matmul, np.matmul, [a, b], False)
    finally:
        target._generate.cache_clear()


def test_every_listed_product_with_lengths_known_at_run_time(rng):
    fn, reference, shapes, listed = CASES["ragged product"]
    args = [rng.standard_normal(shape, np.float32) for shape in shapes]
    assert listed in check_all(fn, reference, args, False, with_lengths)


def at_any_picture_size(fn, x, *rest):
    """After a larger picture that leaves NaN in the padding."""
    jitted = ts.jit(lambda *args: fn(*args), dynamic={0: {1: "height", 2: "width"}})
    ts.compute(jitted(np.full((len(x), 8, 16, x.shape[-1]), np.nan, np.float32), *rest))
    return jitted(x, *rest)


def test_every_listed_slide_with_lengths_known_at_run_time(rng):
    dense, narrow = convolution((2, 5, 11, 8), (3, 3), 8, 1, 1), depthwise((2, 5, 11, 8), (3, 3), 1, 1)
    fn, reference = (lambda x, w, b, v, n=n: dense[n](narrow[n](dense[n](x, w, b), v), w / 8, b) for n in (0, 1))
    args = [rng.standard_normal(shape, np.float32) for shape in (*dense[2], narrow[2][1])]
    offered = check_all(fn, reference, args, False, at_any_picture_size)
    assert {Windows(8, 3), Products(8, Slide(3, 8))} <= set(offered)


@pytest.mark.parametrize("count", [1, 27, 28, 29, 59, 60, 61])
@pytest.mark.parametrize("dtype", ["float32", "int32", "uint32"])
def test_scalars_keep_their_bits_in_blocks_of_any_size(dtype, count, rng):
    """Around the sizes of llvmpipe's relays. As floats, these integers would be NaNs and subnormals."""
    x = rng.integers(0, 99, 5).astype(dtype)
    words = np.array([(0x7F800001 if n % 2 else 1) + n for n in range(count)], np.uint32)
    scalars = rng.standard_normal(count, np.float32) if dtype == "float32" else words.view(dtype)

    with ts.use_backend("webgl"):
        np.testing.assert_array_equal(sum(scalars.tolist(), ts.asarray(x)), sum(scalars, x))


def test_integers_are_never_exchanged(rng):
    args = [rng.integers(-(2**31), 2**31, shape, np.int32) for shape in ((9, 16), (16, 8))]
    assert not any(x.pairs for x in check_all(ts.matmul, np.matmul, args, False))


def test_an_infinity_stays_in_its_own_row_and_column(rng):
    a, b = rng.standard_normal((9, 21), np.float32), rng.standard_normal((21, 16), np.float32)
    a[1, 0], a[8, 20], b[5, 3], b[20, 12] = np.inf, -np.inf, np.nan, np.inf
    with ts.use_backend("webgl"):
        exchanges = current_choice().runtime().device.target.capabilities.exchanges
    assert (Products(8, pairs=True) in check_all(ts.matmul, np.matmul, [a, b], False)) == exchanges


@pytest.mark.parametrize("dtype", ["int8", "uint32", "float16"])
def test_windows_over_other_dtypes(dtype, rng):
    x = rng.integers(-99, 99, (1, 3, 11, 4)).astype(dtype)
    fn, reference = (lambda x: ts.nn.max_pool(x, 3, strides=1)), (lambda x: windows(x, (3, 3), 1, 0).max((-1, -2)))
    assert Windows(8, 3) in check_all(fn, reference, [x], False)
