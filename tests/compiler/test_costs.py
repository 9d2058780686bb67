"""What is recomputed rather than stored, in plans for hardware and in bytes on the devices here."""

import gc

import numpy as np
import pytest
from support import assert_close

import twinshade as ts


def distances(p, q):
    return ((p[:, None] - q[None]) ** 2).sum(-1)


def forces(xp, p, power=-1.5):
    d = p[None] - p[:, None]
    return (d * ((d * d).sum(-1, keepdims=True) + 0.01) ** power).sum(1)


PAIRWISE = {  # a program, and the coordinates of a point
    "forces": (forces, 3),
    "forces in a plane": (forces, 2),
    "forces by any power": (lambda xp, p: forces(xp, p, -1.3), 3),
    "nearest": (lambda xp, p: distances(p, p + 0.5).min(1), 12),
    "kernel sums": (lambda xp, p: xp.exp(-distances(p, p)) @ p[:, 0], 3),
    "kernel products": (lambda xp, p: xp.exp(-distances(p, p)) @ p, 4),
    "two readers": (lambda xp, p: (k := 1 / (1 + distances(p, p * 2))).sum(0) + (k * k).max(1), 2),
}


@pytest.mark.parametrize("backend", ["webgpu", "webgl"])
@pytest.mark.parametrize("name", PAIRWISE)
def test_plans_store_no_pairs(name, backend):
    program, width = PAIRWISE[name]
    plan = ts.explain(lambda p: program(ts, p), np.ones((8192, width)), backend=backend)
    assert sum(buffer.nbytes for buffer in plan.buffers) < 8192**2 // 8


@pytest.mark.parametrize("wrap", [lambda fn: fn, ts.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", PAIRWISE)
def test_runs_store_no_pairs(name, wrap, gpu, rng):
    program, width = PAIRWISE[name]
    p, fn = rng.standard_normal((701, width), np.float32), wrap(lambda p: program(ts, p))
    gc.collect()
    ts.clear_caches()
    before = ts.memory().peak_bytes
    for _ in range(2):
        assert_close(fn(ts.asarray(p)), program(np, p.astype(float)), 1e-4)
    assert ts.memory().peak_bytes - before < 701**2


def test_a_value_that_is_read_again_keeps_no_pairs(gpu, rng):
    p = rng.standard_normal((600, 3), np.float32)
    gc.collect()
    ts.clear_caches()
    before = ts.memory().peak_bytes
    near, want = ts.exp(-distances(*[ts.asarray(p)] * 2)), np.exp(-distances(p, p))
    for axis in (0, 1, 0):
        assert_close(near.sum(axis), want.sum(axis), 1e-4)
    assert ts.memory().peak_bytes - before < 600**2


@pytest.mark.parametrize("backend", ["webgpu", "webgl"])
def test_the_gradient_of_an_energy_stores_no_pairs(backend):
    gradient = ts.grad(lambda p: ((distances(p, p) + 0.01) ** -0.5).sum())
    plan = ts.explain(gradient, np.ones((8192, 3)), backend=backend)
    assert sum(buffer.nbytes for buffer in plan.buffers) < 8192**2 // 8


def test_the_three_parts_of_a_force_share_one_root():
    (launch,) = ts.explain(lambda p: forces(ts, p), np.ones((8192, 3)), backend="webgpu").launches
    rows, others_at_a_turn = 4, 8
    assert launch.source.count("inverseSqrt(") == rows * others_at_a_turn


def test_what_many_products_share_is_stored():
    plan = ts.explain(lambda p, x: ts.exp(-distances(p, p)) @ x, np.ones((512, 3)), np.ones((512, 4096)))
    assert {"exp" in launch.ops for launch in plan.launches if "matmul" in launch.ops} == {False}


def test_a_window_does_not_decode_its_picture_at_every_offset():
    weights = np.ones((7, 7, 3, 64), np.float32)
    picture = np.ones((1, 224, 224, 3), np.uint8)
    plan = ts.explain(lambda x: ts.nn.conv2d((x / 255 - 0.4) * 4, weights), picture, backend="webgpu")
    assert plan.launches[0].ops[-1] == "multiply"


@pytest.mark.parametrize("power", [1.5, -1.5, 2.5, -2.5])
def test_powers_by_halves(power, backend):
    x = np.array([0, -0.0, 1e-12, 0.3, 1, 4, 7e11, -2, np.inf, -np.inf, np.nan], np.float32)
    with np.errstate(all="ignore"):
        assert_close(ts.asarray(x) ** power, x**power, 2e-6, elementwise=True)
    assert_close(ts.grad(lambda x: (x**power).sum())(x[3:6]), power * x[3:6] ** (power - 1), 2e-6, elementwise=True)
