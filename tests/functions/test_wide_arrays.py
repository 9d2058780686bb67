"""A 64-bit array keeps its digits through the functions and the transforms. Conformance sweeps every op case."""

import pickle

import numpy as np
import pytest
from support import offered, run_python
from wide_numbers import check_widened, wide, wide_cases

import twinshade as ts
from twinshade.shared.dtypes import FLOAT64, INT64, UINT64
from twinshade.testing.compare import compare


@pytest.fixture
def cpu():
    with ts.use_backend("cpu"):
        yield


def assert_wide(got, want):
    difference = compare(np.asarray(got), np.asarray(want))
    assert difference.ok, str(difference)


@pytest.mark.parametrize("case", wide_cases(["elementwise", "indexing", "ordering", "statistics"]))
def test_case(case, cpu):
    check_widened(case)


def test_order_rests_on_all_the_bits(way, rng):
    x = np.concatenate([1 + rng.integers(0, 2**34, 20) * 2.0**-52, [np.nan, 0.0, -0.0, -np.inf, -1e-300]])
    assert ts.argsort(wide(x)).tolist() == np.argsort(x, kind="stable").tolist()
    assert ts.argmax(wide([2**40, 2**40 + 1, -(2**63)])).item() == 1
    assert (wide(np.uint64([2**63 + 1, 2**62])) > wide([-1, 2**62 + 1])).tolist() == [True, False]


def test_an_index_does_not_wrap_into_range(way):
    far = wide([2**32, 1 - 2**32, -1])
    assert ts.arange(5)[far].tolist() == [4, 0, 4]
    assert ts.segment_sum(ts.ones(3), far, 2).tolist() == [0, 0]


def test_ranges(cpu):
    assert_wide(ts.arange(0.1, 2, 0.3, dtype=FLOAT64), np.arange(0.1, 2, 0.3))
    assert_wide(ts.arange(2**64 - 1, 0, -(2**62), dtype=UINT64), np.uint64(range(2**64 - 1, 0, -(2**62))))
    assert ts.linspace(0.1, 2, 7, dtype=FLOAT64).tolist() == np.linspace(0.1, 2, 7).tolist()
    assert_wide(ts.logspace(0.1, 2, 7, dtype=FLOAT64), np.logspace(0.1, 2, 7))


def test_host_data_beside_a_wide_array_keeps_its_digits(cpu, rng):
    a = rng.standard_normal(21)
    assert_wide(wide(a) * a, a * a)
    assert (wide(a) == a).all()
    for bins in (4, [-1, 0.1, 0.7]):
        for got, want in zip(
            *(xp.histogram(x, bins, (-0.9, 1.1), True) for xp, x in ((ts, wide(a)), (np, a))), strict=True
        ):
            assert_wide(got, want)
    assert_wide(pickle.loads(pickle.dumps(wide(a))), a)


def test_no_square_leaves_the_range(cpu, rng):
    a = rng.standard_normal(9)
    assert_wide(ts.stack([ts.std(wide(a * scale)) / scale for scale in (1e300, 1e-300)]), [a.std()] * 2)


def test_jit_passes_floats_as_wide_as_they_are_used(way, rng):
    a, traces = rng.standard_normal(5), []
    jitted = ts.jit(lambda x, dt: traces.append(x.dtype) or x + -dt * dt)
    for dt in (0.1, 0.3, 0.7):
        assert_wide(jitted(wide(a), dt), a - dt * dt)
    assert len(traces) == 2  # the first shows that the float is to be wide
    assert jitted(a, 0.1).dtype == np.float32
    assert_wide(ts.jit(lambda dt: wide(a) * dt)(0.1), a * 0.1)
    assert_wide(ts.jit(lambda n: n + 1)(wide(2**60)), 2**60 + 1)


def test_transforms(cpu, rng):
    x = wide(a := rng.standard_normal((4, 5)))
    assert_wide(ts.grad(lambda x, w: ts.sin(x * w).sum(), 1)(x, 0.1), (np.cos(a * 0.1) * a).sum())
    assert_wide(ts.vmap(ts.sort)(x), np.sort(a))
    assert_wide(ts.scan(lambda c, row: (c * 0.3 + row.sum(), None), 0.1, x)[0], np.polyval([0.1, *a.sum(1)], 0.3))
    assert_wide(ts.while_loop(lambda n: n < 2**40, lambda n: n * 3, wide(1)), 3**26)
    assert_wide(ts.cond(x.sum() < 99, lambda: 0.1, x.sum), 0.1)
    adam = ts.optim.Adam(0.1)
    assert_wide(adam.update(x, x, adam.init(x))[0], a - 0.1 * a / (abs(a) + 1e-8))


def test_draws_fill_64_bits(cpu):
    key, count = ts.random.key(0), 20_000
    digits = (np.asarray(ts.random.uniform(key, count, dtype=FLOAT64)) * 2**53).astype(np.int64)
    whole = np.asarray(ts.random.integers(key, count, -(2**63), 2**63, dtype=INT64))
    for drawn, bits in ((digits, 53), (whole, 64)):
        assert abs(((drawn[:, None] >> np.arange(bits)) & 1).mean(0) - 0.5).max() < 0.015
    thirds = np.asarray(ts.random.integers(key, count, 3 * 2**62, dtype=UINT64)) >> 62
    assert abs(np.bincount(thirds.astype(int)) / count - 1 / 3).max() < 0.015
    normal = np.asarray(ts.random.normal(key, count, dtype=FLOAT64))
    assert abs(normal.mean()) < 0.03 and abs(normal.var() - 1) < 0.04 and abs((normal**4).mean() - 3) < 0.3


def test_parity_judges_by_64_bits():
    assert not compare(np.float64([1 + 1e-10]), np.float64([1])).ok
    assert not compare(np.int64([2**60 + 1]), np.int64([2**60])).ok
    assert ts.parity(lambda x: x * 0.1, wide([0.3]))


@pytest.mark.parametrize("setting", ["pairs", "native"])
def test_the_setting_chooses_the_types(setting):
    offered("wide")
    code = """
        x = ts.core.arrays.as_exact([0.1])
        print("f64_add" in ts.explain(lambda x: x + x, x, backend="webgpu", portable=False).launches[0].source)
    """
    assert run_python(code, TWINSHADE_64BIT=setting).stdout.strip() == str(setting == "pairs")
