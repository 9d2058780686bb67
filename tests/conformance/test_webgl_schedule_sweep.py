"""Every WebGL schedule on random convolutions and products, against PyTorch and NumPy."""

import numpy as np
import pytest
from support import assert_close, sample
from webgl_schedules import check_all

import twinshade as ts

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("seed", sample(range(40)))
def test_convolutions(seed):
    """Small integers make every sum exact, whatever its order and the dtype that holds them."""
    rng = np.random.default_rng(seed)
    size, strides, dilations, pads = (rng.choice(x, 2).tolist() for x in ([1, 2, 3, 5], [1, 1, 2, 3], [1, 1, 2], 3))
    channels = int(rng.choice([1, 2, 3, 4, 6, 8, 12]))
    groups, features = (channels, channels) if seed % 3 == 0 else (1, int(rng.choice([1, 3, 8, 13, 16])))
    sides = [(n - 1) * d + int(rng.integers(1, 20)) for n, d in zip(size, dilations, strict=True)]
    x = rng.integers(0, 5, (rng.integers(1, 3), *sides, channels)).astype(rng.choice(["float32", "float16", "uint8"]))
    w = rng.integers(-3, 4, (*size, channels // groups, features)).astype(np.float32)

    def ours(x, w):
        padding = [(pad, pad) for pad in pads]
        y = ts.nn.conv2d(x.astype(np.float32), w, strides=strides, padding=padding, dilations=dilations, groups=groups)
        return y + ts.arange(features)

    def theirs(x, w):
        x, w = torch.tensor(x).float().permute(0, 3, 1, 2), torch.tensor(w).permute(3, 2, 0, 1)
        y = torch.nn.functional.conv2d(x, w, torch.arange(features).float(), strides, pads, dilations, groups)
        return y.permute(0, 2, 3, 1).numpy()

    assert check_all(ours, theirs, [x, w], is_hardware=seed % 4 == 1)


@pytest.mark.parametrize("seed", sample(range(20)))
def test_products(seed):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("bmnk", (rng.integers(1, 4), *rng.choice([2, 3, 7, 8, 9, 16, 29, 70], 3)), strict=True))
    left, right = rng.choice(["bmk", "bkm", "mbk"]), rng.choice(["kn", "nk", "bkn", "bnk"])
    args = [rng.standard_normal([sizes[axis] for axis in axes], np.float32) for axes in (left, right)]
    ours, theirs = (lambda a, b, xp=xp: xp.einsum(f"{left},{right}->bmn", a, b) for xp in (ts, np))
    assert check_all(ours, theirs, args, is_hardware=seed % 4 == 1)


@pytest.mark.skipif(not sample([True], least=0), reason="too slow on software drivers for a sampled run")
def test_more_strips_than_a_float_can_divide(rng):
    a, b = rng.standard_normal((2**15 + 3, 16), np.float32), rng.standard_normal((16, 1048), np.float32)
    with ts.use_backend("webgl"):
        assert_close(ts.asarray(a) @ b, a @ b)
