"""Exports with 64-bit inputs, outputs and state, in headless Chromium."""

import numpy as np
import pytest
from browsing import BROWSER_BACKENDS, PLANS, rejection, run_export, run_many
from wide_numbers import wide

import twinshade as ts


@pytest.mark.parametrize("target", PLANS)
def test_each_dtype_crosses(target, page, folder, rng):
    def fn(a, z, whole, bits, dt, xp=ts):
        return a.T @ a * dt, xp.exp(a[0]), z * z[::-1], xp.sort(whole) * 3 + 1, bits >> 1, a.T, xp.max(whole)

    z = rng.standard_normal(3) + 0.1j
    given = rng.standard_normal((6, 5)), z, rng.integers(-(2**63), 2**63, 7), np.uint64([2**64 - 1, 5])
    ts.export(fn, [*map(wide, given), 0.1], folder)
    for got, want in zip(run_export(page, folder.name, target), fn(*given, 0.1, np), strict=True):
        assert got.dtype == want.dtype
        assert np.array_equal(got, want) if got.dtype.kind in "iu" else np.allclose(got, want, 1e-14, 1e-15)


@pytest.mark.parametrize("target", PLANS)
def test_state_and_lengths(target, page, folder):
    def step(x, clock, count):
        return clock + ts.cumsum(x), clock + ts.sum(x), count * 1000003

    ts.export(step, [wide(np.ones(8)), wide(1.7e9), wide([2**30])], folder, dynamic={"x": 0}, state={1: 1, 2: 2})
    outputs, (clock, count), _ = run_many(page, folder, target, [[np.full(3, 0.25)], [np.full(5, 0.125)]])
    assert outputs[1][0].tolist() == (1.7e9 + 0.75 + np.arange(1, 6) / 8).tolist()
    assert (clock, count) == (1.7e9 + 1.375, np.int64([2**30]) * 1000003**2)


@pytest.mark.parametrize("target", BROWSER_BACKENDS)
def test_a_scalar_may_be_a_number_or_a_bigint(target, page, folder, tab):
    ts.export(lambda n: n + 1, [wide(2**60)], folder)
    shown = "throw new Error(`${(await model.run([%s]))[0].data[0]}`)"
    assert rejection(page, folder, target, shown % "2n ** 62n") == str(2**62 + 1)
    assert rejection(page, folder, target, shown % "7") == "8"
    assert "cannot hold" in rejection(page, folder, target, shown % "2n ** 63n")
    assert "must be of type BigInt64Array" in rejection(page, folder, target, shown % "Int32Array.of(1)")
    tab.goto(f"/{folder.name}/index.html?backend={target}")
    tab.wait_for_function("() => ['agrees', 'differs', 'failed'].includes(document.body.dataset.state)")
    assert tab.evaluate("document.body.dataset.state") == "agrees"
