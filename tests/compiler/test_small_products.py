"""On hardware, a matrix times a vector takes in what comes before and after it, to save their launches."""

import gguf
import numpy as np
import pytest
from scipy.special import softmax
from support import assert_close, offered, pretending

import twinshade as ts
from twinshade.backends.common import target
from twinshade.backends.webgpu.schedules import choices


def rms(x):
    return x / np.sqrt((x * x).mean() + 1e-5)


def turned(xp, y):
    a, b = xp.split(y.reshape(-1, 2), 2, axis=1)
    return xp.concatenate([a * 0.6 - b * 0.8, a * 0.8 + b * 0.6], axis=1)


WORK = {  # ours, and NumPy's
    "a norm": (lambda x, w: w @ ts.nn.rms_norm(x, x), lambda x, w: w @ (rms(x) * x)),
    "a norm, down columns": (
        lambda x, w: ts.nn.layer_norm(x[:44]) @ w,
        lambda x, w: rms(x[:44] - x[:44].mean()) @ w,
    ),
    "a softmax": (lambda x, w: w @ ts.nn.softmax(x), lambda x, w: w @ softmax(x)),
    "a gate": (
        lambda x, w: (w[:22] @ (h := ts.nn.rms_norm(x))) * ts.argmax(w[22:] * h, axis=1),
        lambda x, w: (w[:22] @ rms(x)) * np.argmax(w[22:] * x, axis=1),
    ),
    "pairs": (lambda x, w: turned(ts, w @ x + 1), lambda x, w: turned(np, w @ x + 1)),
}


@pytest.mark.parametrize("name", WORK)
def test_one_launch(name, rng):
    ours, theirs = WORK[name]
    x, w = rng.standard_normal(75, np.float32), rng.standard_normal((44, 75), np.float32)
    with pretending("webgpu"), ts.profile() as profile:
        assert_close(ts.jit(ours)(x, w), theirs(x, w))
    assert len(profile.launches) == 1


@pytest.mark.parametrize("terms", [5, 75])
def test_a_product_is_written_straight_into_its_place(terms, rng):
    @ts.jit(donate=0, dynamic={"slot": True})
    def write(cache, slot, x, w):
        cache[slot] = ts.concat([w[:, 0], w @ ts.nn.rms_norm(x)])
        return cache

    x, w = rng.standard_normal(terms, np.float32), rng.standard_normal((44, terms), np.float32)
    want = rng.standard_normal((300, 88), np.float32)
    with pretending("webgpu"), ts.profile() as profile:
        got = np.asarray(write(ts.upload(want), 7, x, w))
    want[7] = np.concatenate([w[:, 0], w @ rms(x)])
    assert_close(got, want)
    assert len(profile.launches) == 1


@pytest.mark.parametrize("subgroups", [False, True])
@pytest.mark.parametrize(("format", "threads"), [("q4_k", 2**16), ("q4_k", 2**8), ("q6_k", 2**8), ("q4_0", 2**16)])
def test_the_vector_of_a_packed_matrix_passes_through_workgroup_memory(format, threads, subgroups, rng, monkeypatch):
    """Fewer threads get longer runs. The last workgroup has teams with no rows."""
    kind = gguf.GGMLQuantizationType[format.upper()]
    block, nbytes = gguf.GGML_QUANT_SIZES[kind]
    raw = rng.integers(0, 256, (46 * 1024 // block, nbytes), np.uint8)
    (raw[:, -2:] if format == "q6_k" else raw[:, : 2 + 2 * (format == "q4_k")]).view("f2")[:] = 1e-3
    x, w = rng.standard_normal(1024, np.float32), gguf.dequantize(raw, kind).reshape(46, 1024)
    monkeypatch.setenv("TWINSHADE_CACHE", "off")
    monkeypatch.setattr(choices, "PACKED_THREADS", threads)

    @ts.jit
    def gated(x, w):
        h = ts.nn.rms_norm(x, x)
        return (w[:23] @ h) * (w[23:] @ h)

    monkeypatch.setattr(target, "_generate", target._generate.__wrapped__)
    with pretending("webgpu", subgroups=subgroups and offered("subgroups")):
        arrays = ts.asarray(x), ts.packed(raw, format, w.shape)
        (launch,) = ts.explain(gated, *arrays, portable=False).launches
        assert "var<workgroup> vector" in launch.source
        assert_close(gated(*arrays), (w[:23] @ (h := rms(x) * x)) * (w[23:] @ h))


def test_a_large_product_leaves_the_norm_its_own_launch():
    with pretending("webgpu"):
        plan = ts.explain(
            lambda x, w: w @ ts.nn.rms_norm(x), ts.ones(4096), ts.packed(bytes(2**25), "int2", (2**15, 4096))
        )
    assert len(plan.launches) == 2


@pytest.mark.parametrize(
    "vector",
    [lambda x: ts.nn.gelu(ts.nn.rms_norm(x)), lambda x: ts.tanh(x / ts.max(x)), lambda x: x / ts.sum(ts.tanh(x))],
    ids=["gelu", "after the total", "before the total"],
)
def test_costly_work_on_the_vector_is_not_repeated_by_every_team(vector):
    with pretending("webgpu"):
        plan = ts.explain(lambda x, w: w @ vector(x), ts.upload(np.ones(512)), ts.upload(np.ones((4096, 512))))
    assert len(plan.launches) == 2 and not {"tanh", "normal_cdf"} & set(plan.launches[1].ops)
