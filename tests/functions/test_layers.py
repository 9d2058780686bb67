"""What the op cases do not cover in `ts.nn` and `ts.image`: launch counts, large shapes, edges and bad input."""

import gc
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from scipy import ndimage
from support import assert_close

import twinshade as ts
from twinshade.shared.errors import ArgumentError, AxisError, DTypeError, LimitError, ShapeError
from twinshade.testing.cases._windows import conv, patches

IDENTITY = [1, 0, 0, 0, 1, 0, 0, 0]


def ones(*shape):
    return np.ones(shape, np.float32)


def launches(fn, *args, backend="webgpu"):
    return len(ts.explain(fn, *args, backend=backend).launches)


@pytest.mark.parametrize("channels_first", [False, True])
def test_a_residual_block_is_one_launch(channels_first):
    weights = ts.asarray(ones(16, 16, 3, 3) if channels_first else ones(3, 3, 16, 16))
    statistics = [ts.asarray(ones(16)) for _ in range(4)]

    @ts.jit
    def block(x):
        inner = ts.permute_dims(x, (0, 3, 1, 2)) if channels_first else x
        y = ts.nn.conv2d(inner, weights, padding=1, channels_first=channels_first)
        y = ts.nn.relu(ts.nn.batch_norm(y, *statistics, axis=1 if channels_first else -1) + inner)
        return ts.permute_dims(y, (0, 2, 3, 1)) if channels_first else y

    with ts.use_backend("webgpu"):
        np.asarray(block(ones(1, 56, 56, 16)))
        with ts.profile() as profile:
            np.asarray(block(ones(1, 56, 56, 16)))
    assert len(profile.launches) == 1


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "layer_norm", "rms_norm"])
@pytest.mark.parametrize("shape", [(3, 10), (8, 512, 768)])
def test_rows_are_one_launch(name, shape):
    assert launches(getattr(ts.nn, name), ones(*shape)) == 1


@pytest.mark.parametrize("target", ["webgpu", "webgl"])
@pytest.mark.parametrize(
    "fn",
    [
        lambda x: ts.nn.max_pool(x, 3, strides=2, padding=1, skip_nan=True),
        lambda x: ts.nn.avg_pool(x, 3, strides=1, padding="same"),
        lambda x: ts.nn.dilation(x, ones(3, 3, 4)),
        lambda x: ts.nn.depth_to_space(x, 2),
        lambda x: ts.image.transform(x, IDENTITY, "bilinear", "reflect"),
        lambda x: ts.image.resize(x, (300, 200), "bicubic"),
    ],
)
def test_image_ops_are_one_launch(fn, target):
    assert launches(fn, ones(2, 256, 256, 4), backend=target) == 1


def test_large_awkward_windows(backend, rng):
    x, weights = rng.standard_normal((1, 37, 41, 67), np.float32), rng.standard_normal((3, 3, 67, 35), np.float32)
    assert_close(ts.nn.conv2d(x, weights, strides=2, padding=1), conv(x, weights, (2, 2), [(1, 1)] * 2))
    long = rng.standard_normal((1, 70001, 1), np.float32)
    assert_close(ts.nn.max_pool(long, 5, strides=3), patches(long, (5,), (3,), [(0, 0)]).max(-2))
    assert_close(ts.nn.avg_pool(long + 1, 70001), (long + 1).mean(1, keepdims=True))


def test_wide_pools_go_an_axis_at_a_time(backend, rng):
    x, options = rng.standard_normal((1, 9, 11, 2), np.float32), {"strides": (2, 1), "padding": [(3, 1), (2, 2)]}
    assert_close(ts.nn.max_pool(x, (7, 5), **options), patches(x, (7, 5), *options.values(), fill=-np.inf).max(-2))
    assert_close(ts.nn.sum_pool(x, (7, 5), **options), patches(x, (7, 5), *options.values()).sum(-2))
    assert launches(lambda x: ts.nn.max_pool(x, 51, strides=1, padding="same"), ones(1, 1080, 1920, 1)) == 2


def test_large_transform(backend, rng):
    image = ndimage.uniform_filter(rng.random((301, 523, 3), np.float32), (9, 9, 1))
    matrix, shift = [[0.75, 0.5, 0], [-0.25, 1.125, 0], [0, 0, 1]], (-90.5, 40.25, 0)
    want = ndimage.affine_transform(image, matrix, shift, order=1, mode="reflect")
    got = ts.image.transform(image[None], [1.125, -0.25, 40.25, 0.5, 0.75, -90.5, 0, 0], "bilinear", "reflect")
    assert_close(got, want[None])


def test_transform_fills_where_there_is_no_point(backend):
    transforms = [[1, 0, 0, 0, 1, 0, -1, 0], [1, 0, np.nan, 0, 1, 0, 0, 0], [1, 0, 1e30, 0, 1, -np.inf, 0, 0]]
    got = ts.image.transform(ones(3, 1, 2, 1), transforms, "bilinear", fill_value=7)
    assert_close(got[:, 0, :, 0], np.float32([[1, 7], [7, 7], [7, 7]]))


def test_padding_never_wins_a_pool(backend):
    x = np.full((1, 2, 1), -128, np.int8)
    assert_close(ts.nn.max_pool_indices(x, 2, strides=1, padding=[(2, 0)])[0, :, 0], np.array([-1, 0, 0]))


def test_resize_keeps_nan_to_its_neighbours(backend):
    got = ts.image.resize([0, 2, np.nan], 5, axes=0, coordinates="align_corners")
    assert_close(got, np.array([0, 1, 2, np.nan, np.nan]))


def test_resize_keeps_nothing_on_the_device(gpu):
    gc.collect()
    before = ts.memory().live_bytes
    np.asarray(ts.image.resize(ones(7, 9, 1), (31, 33)))
    gc.collect()
    assert ts.memory().live_bytes == before


def test_resize_does_not_keep_the_matrix_of_a_long_axis():
    tracemalloc.start()
    try:
        ts.image.resize(ones(5), 2**16, axes=0)
        assert tracemalloc.get_traced_memory()[0] < 2**19
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "unchanged",
    [
        lambda x: ts.image.resize(x, (2, 2)),
        lambda x: ts.nn.dropout(x, 0.5, None, training=False),
        lambda x: ts.fft.fftn(x, axes=()),
    ],
)
def test_a_result_that_equals_its_input_is_another_array(unchanged):
    x = ts.asarray(ones(2, 2, 1))
    once = unchanged(x)
    assert once is not x and unchanged(once) is not once


def test_options_that_do_not_apply_are_ignored(backend):
    x = np.float32([1, 3, 5, 9]).reshape(1, 4, 1)
    pooled = ts.image.resize(x, 2, "area", axes=1, coordinates="tf_crop_and_resize", roi=(0, 0.5))
    assert_close(pooled.ravel(), np.array([2.0, 7.0]))
    spread = ts.nn.conv_transpose(x, ones(2, 1, 1), strides=2, output_shape=8, output_padding=1)
    assert_close(spread, x.repeat(2, axis=1))


def test_a_bias_may_be_complex():
    assert ts.nn.conv1d(ones(1, 1, 3), ones(1, 3, 1), [1j]).tolist() == [[[3 + 1j]]]


@pytest.mark.parametrize("half", [Fraction(1, 2), "0.5"])
def test_a_real_option_is_whatever_float_takes(half):
    assert ts.image.resize(ones(4, 4, 1), scales=half).shape == (2, 2, 1)
    assert set(ts.nn.dropout(ones(40), half, ts.random.key(0)).tolist()) == {0, 2}


def test_nothing_to_suppress(backend):
    indices, scores = ts.image.non_max_suppression(ones(2, 4), [0.1, 0.2], score_threshold=0.5)
    assert (indices.shape, indices.dtype, scores.shape) == ((0,), ts.int32, (0,))


IMAGES = ones(2, 4, 4, 3)
BAD = [
    ("conv2d", ShapeError, (IMAGES, ones(3, 3, 2, 4)), {}),
    ("conv2d", ShapeError, (IMAGES[0], ones(3, 3, 4)), {}),
    ("conv2d", ShapeError, (IMAGES, ones(5, 5, 3, 4)), {}),
    ("conv2d", ShapeError, (IMAGES, ones(1, 1, 1, 4)), {"groups": 3}),
    ("conv2d", ShapeError, (IMAGES, ones(1, 1, 3, 4), ones(3)), {}),
    ("conv2d", ArgumentError, (IMAGES, ones(1, 1, 3, 4)), {"strides": 0}),
    ("conv2d", ArgumentError, (IMAGES, ones(1, 1, 3, 4)), {"padding": "full"}),
    ("conv2d", ArgumentError, (IMAGES, ones(1, 1, 3, 4)), {"padding": (1, 1, 1, 1)}),
    ("conv2d", DTypeError, (IMAGES * 1j, ones(1, 1, 3, 4)), {}),
    ("conv_transpose", ShapeError, (IMAGES, ones(2, 2, 1, 3)), {"output_shape": (9, 9)}),
    ("max_pool", ArgumentError, (IMAGES, (2, 2, 2)), {}),
    ("avg_pool", ArgumentError, (IMAGES, 2), {"padding": -1}),
    ("fold", ShapeError, (IMAGES, 4, 2), {}),
    ("softmax", AxisError, (IMAGES, 4), {}),
    ("batch_norm", ShapeError, (IMAGES, ones(4), ones(3)), {}),
    ("layer_norm", ShapeError, (IMAGES, ones(4)), {}),
    ("group_norm", ShapeError, (IMAGES, 2), {}),
    ("attention", ShapeError, (IMAGES, ones(2, 3, 4, 3), ones(2, 3, 4, 3)), {}),
    ("attention", DTypeError, (IMAGES, IMAGES, IMAGES, [1, 0, 1, 1]), {}),
    ("one_hot", DTypeError, ([0.5], 3), {}),
    ("depth_to_space", ShapeError, (IMAGES, 2), {}),
    ("transform", ShapeError, (IMAGES, ones(3, 8)), {}),
    ("transform", ShapeError, (IMAGES[0], IDENTITY), {}),
    ("transform", ArgumentError, (IMAGES, IDENTITY, "cubic"), {}),
    ("transform", ArgumentError, (IMAGES, IDENTITY), {"fill_mode": "mirror"}),
    ("transform", LimitError, (IMAGES, IDENTITY), {"output_shape": (10**5, 10**5)}),
    ("resize", ArgumentError, (IMAGES,), {}),
    ("resize", ArgumentError, (IMAGES,), {"scales": np.nan}),
    ("resize", ArgumentError, (IMAGES, (2, 2)), {"scales": 3}),
    ("conv2d", LimitError, (IMAGES, ones(1, 1, 3, 4)), {"padding": 2**31, "strides": 2**31}),
    ("non_max_suppression", ArgumentError, (ones(2, 4), ones(2)), {"iou_threshold": "half"}),
    ("resize", ShapeError, (IMAGES[:, :0], (2, 2)), {}),
    ("resize", LimitError, (IMAGES, (1, 10**8)), {}),
    ("grid_sample", ShapeError, (IMAGES, IMAGES), {}),
    ("crop_and_resize", ShapeError, (IMAGES, ones(2, 4), [0], 2), {}),
    ("non_max_suppression", ShapeError, (ones(2, 4), ones(3)), {}),
    ("non_max_suppression", ArgumentError, (ones(2, 4), ones(2)), {"soft_nms_sigma": 1j}),
    ("resize", ArgumentError, (IMAGES, [[1], [1, 2]]), {}),
    ("crop_and_resize", LimitError, (IMAGES, ones(1, 4), [0], 10**12), {}),
    ("elu", ArgumentError, (IMAGES, None), {}),
    ("celu", ArgumentError, (IMAGES, "1"), {}),
    ("selu", ArgumentError, (IMAGES,), {"scale": None}),
    ("hard_sigmoid", ArgumentError, (IMAGES,), {"beta": 1j}),
    ("attention", ArgumentError, (IMAGES, IMAGES, IMAGES), {"softcap": "50"}),
    ("batch_norm", ArgumentError, (IMAGES, 0, 1), {"epsilon": None}),
    ("layer_norm", ArgumentError, (IMAGES,), {"epsilon": "1e-5"}),
    ("local_response_norm", ArgumentError, (IMAGES, 3), {"beta": None}),
    ("cross_entropy", ArgumentError, (ones(2, 3), [0, 1]), {"ignore_index": (0, 1, 2)}),
]


@pytest.mark.parametrize(("name", "error", "args", "options"), BAD)
def test_bad_input_names_the_op(name, error, args, options):
    with pytest.raises(error, match=f"^{name}: "):
        getattr(ts.nn if hasattr(ts.nn, name) else ts.image, name)(*args, **options)
