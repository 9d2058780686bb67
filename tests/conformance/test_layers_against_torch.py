"""Layers and their gradients against PyTorch, on seeded options."""

import itertools

import numpy as np
import pytest
from support import assert_close, sample

import twinshade as ts

torch = pytest.importorskip("torch")
F = torch.nn.functional


def agree(ours, theirs, *arrays):
    """The values, and the gradient of a random weighing of them with respect to every array."""
    tensors = [torch.tensor(a, requires_grad=True) for a in arrays]
    want = theirs(*tensors)
    weights = np.random.default_rng(1).standard_normal(want.shape).astype(np.float32)
    got, pullback = ts.vjp(ours, *(a.astype(np.float32) for a in arrays))
    assert_close(got, want.detach().numpy())
    expected = torch.autograd.grad(want, tensors, torch.tensor(weights).double(), materialize_grads=True)
    for gradient, tensor in zip(pullback(weights), expected, strict=True):
        assert_close(gradient, tensor.numpy())


def window(seed):
    """A generator, a window's size, its strides and dilations, and an image size that it fits."""
    rng = np.random.default_rng(seed)
    size, strides, dilations, room = (tuple(rng.integers(1, end, 1 + seed % 3).tolist()) for end in (5, 4, 4, 6))
    return rng, size, strides, dilations, [(k - 1) * d + n for k, d, n in zip(size, dilations, room, strict=True)]


@pytest.mark.parametrize("seed", sample(range(18)))
def test_conv(backend, seed):
    rng, size, strides, dilations, space = window(seed)
    (groups, depth, width), padding = rng.choice([1, 2, 4, 5], 3).tolist(), rng.integers(0, 4, len(size)).tolist()
    options = {"strides": strides, "padding": padding, "dilations": dilations, "groups": groups}
    agree(
        lambda *arrays: ts.nn.conv(*arrays, **options, channels_first=True),
        lambda *tensors: getattr(F, f"conv{len(size)}d")(*tensors, *options.values()),
        rng.normal(size=(2, groups * depth, *space)),
        rng.normal(size=(groups * width, depth, *size)),
        rng.normal(size=groups * width),
    )


@pytest.mark.parametrize("seed", sample(range(20, 38)))
def test_conv_transpose(backend, seed):
    rng, size, strides, dilations, _ = window(seed)
    groups, depth, width = rng.choice([1, 2, 4], 3).tolist()
    padding, extra = [int(rng.integers(k)) for k in size], [int(rng.integers(s)) for s in strides]
    options = {
        "strides": strides,
        "padding": padding,
        "output_padding": extra,
        "groups": groups,
        "dilations": dilations,
    }
    agree(
        lambda *arrays: ts.nn.conv_transpose(*arrays, **options, channels_first=True),
        lambda *tensors: getattr(F, f"conv_transpose{len(size)}d")(*tensors, *options.values()),
        rng.normal(size=(2, groups * depth, *(k + 1 for k in size))),
        rng.normal(size=(groups * depth, width, *size)),
        rng.normal(size=groups * width),
    )


@pytest.mark.parametrize("seed", sample(range(40, 58)))
def test_pools(backend, seed):
    rng, size, strides, dilations, space = window(seed)
    padding, is_ceil, counts_pad = [int(rng.integers(k // 2 + 1)) for k in size], seed % 2 == 0, seed % 4 < 2
    options = {"strides": strides, "padding": padding, "ceil_mode": is_ceil, "channels_first": True}
    x = rng.integers(-3, 3, (2, 3, *space)).astype(float)  # so that there are ties

    def greatest(x):
        return getattr(F, f"max_pool{len(size)}d_with_indices")(x, size, strides, padding, dilations, is_ceil)

    agree(lambda x: ts.nn.max_pool(x, size, dilations=dilations, **options), lambda x: greatest(x)[0], x)
    assert_close(ts.nn.max_pool_indices(x, size, dilations=dilations, **options), greatest(torch.tensor(x))[1].numpy())
    agree(
        lambda x: ts.nn.avg_pool(x, size, count_include_pad=counts_pad, **options),
        lambda x: getattr(F, f"avg_pool{len(size)}d")(x, size, strides, padding, is_ceil, counts_pad),
        x,
    )


RENAMED = {"log_sigmoid": "logsigmoid", "hard_sigmoid": "hardsigmoid", "hard_swish": "hardswish"}
ACTIVATIONS = ["relu", "relu6", "leaky_relu", "elu", "celu", "selu", "sigmoid", "silu", "gelu", "softplus", "mish"]


@pytest.mark.parametrize("name", sample([*ACTIVATIONS, "softsign", "glu", *RENAMED]))
def test_activation(backend, name):
    x = np.array([-200, -90, -20, -6, -2.5, -1, -1e-4, 0, 1e-4, 0.5, 2.5, 6, 20, 90])
    agree(getattr(ts.nn, name), getattr(F, RENAMED.get(name, name)), x)


LAYERS = {
    "softmax": (lambda x: ts.nn.softmax(x, 1), lambda x: F.softmax(x, 1), [(3, 70, 5)]),
    "log_softmax": (ts.nn.log_softmax, lambda x: F.log_softmax(x, -1), [(3, 70001)]),
    "layer_norm": (
        lambda *arrays: ts.nn.layer_norm(*arrays, axis=(1, 2)),
        lambda x, *rest: F.layer_norm(x, (7, 33), *rest),
        [(5, 7, 33), (7, 33), (7, 33)],
    ),
    "rms_norm": (ts.nn.rms_norm, lambda x, scale: F.rms_norm(x, (770,), scale, 1e-5), [(9, 770), (770,)]),
    "group_norm": (
        lambda x, *rest: ts.nn.group_norm(x, 3, *rest, channels_first=True),
        lambda x, *rest: F.group_norm(x, 3, *rest),
        [(2, 6, 9, 7), (6,), (6,)],
    ),
    "batch_norm": (
        lambda x, *rest: ts.nn.batch_norm(x, ts.mean(x, axis=(0, 2)), ts.var(x, axis=(0, 2)), *rest, axis=1),
        lambda x, *rest: F.batch_norm(x, None, None, *rest, training=True),
        [(4, 6, 9), (6,), (6,)],
    ),
    "local_response_norm": (
        lambda x: ts.nn.local_response_norm(x, 5, alpha=0.7, axis=1),
        lambda x: F.local_response_norm(x, 5, 0.7),
        [(2, 7, 3, 3)],
    ),
    "attention": (
        lambda *arrays: ts.nn.attention(*arrays, causal=True),
        lambda *tensors: F.scaled_dot_product_attention(*tensors, is_causal=True, enable_gqa=True),
        [(2, 6, 33, 16), (2, 2, 41, 16), (2, 2, 41, 9)],
    ),
    "wide max_pool with ties": (
        lambda x: ts.nn.max_pool(x - ts.stop_gradient(x), 7, strides=2, channels_first=True),
        lambda x: F.max_pool2d(x - x.detach(), 7, 2),
        [(1, 2, 11, 12)],
    ),
    "depth_to_space": (
        lambda x: ts.nn.depth_to_space(x, 3, order="crd", channels_first=True),
        lambda x: F.pixel_shuffle(x, 3),
        [(2, 18, 3, 5)],
    ),
}


@pytest.mark.parametrize("name", sample(LAYERS))
def test_layer(backend, rng, name):
    ours, theirs, shapes = LAYERS[name]
    agree(ours, theirs, *(rng.normal(size=shape) for shape in shapes))


SMOOTHED = {"antialias": True, "exclude_outside": True, "cubic_coefficient": -0.5}
RESIZES = [
    ({"method": "nearest", "coordinates": "asymmetric", "rounding": "floor"}, {"mode": "nearest"}),
    ({"method": "nearest"}, {"mode": "nearest-exact"}),
    ({"method": "area"}, {"mode": "area"}),
    *(
        pair
        for mode in ("bilinear", "bicubic")
        for pair in (
            ({"method": mode}, {"mode": mode}),
            ({"method": mode, "coordinates": "align_corners"}, {"mode": mode, "align_corners": True}),
            ({"method": mode, **SMOOTHED}, {"mode": mode, "antialias": True}),
        )
    ),
]


@pytest.mark.parametrize(("options", "size"), sample(itertools.product(RESIZES, [(29, 8), (1, 51), (3, 4)])))
def test_resize(backend, rng, options, size):
    agree(
        lambda x: ts.image.resize(x, size, axes=(2, 3), **options[0]),
        lambda x: F.interpolate(x, size, **options[1]),
        rng.normal(size=(2, 3, 13, 23)),
    )


KINDS = [("nearest", 2), ("bilinear", 2), ("bicubic", 2), ("nearest", 3), ("bilinear", 3)]


@pytest.mark.parametrize(
    ("kind", "padding", "corners"), sample(itertools.product(KINDS, ["zeros", "border", "reflection"], [False, True]))
)
def test_grid_sample(backend, rng, kind, padding, corners):
    mode, rank = kind
    agree(
        lambda x, grid: ts.image.grid_sample(x, grid, mode, padding, align_corners=corners, channels_first=True),
        lambda x, grid: F.grid_sample(x, grid, mode, padding, corners),
        rng.normal(size=(2, 3, *(5, 6, 1)[:rank])),
        rng.normal(size=(2, *(4, 7, 2)[:rank], rank)) * 1.5,
    )
