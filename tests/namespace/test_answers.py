"""`twinshade.numpy` gives NumPy's answer, or raises."""

import functools
import io
import operator
import pickle

import numpy
import pytest
import scipy.special
from numpy_calls import CALLS, VIEWS, assert_same, check
from pages import run_page

import twinshade as ts
import twinshade.numpy as np


def both(program):
    assert_same(program(np), program(numpy))


def test_a_heat_solver_converges_through_a_view(backend):
    def solve(np):
        u = np.zeros((5, 5))
        u[0] = 100
        inner, steps, change = u[1:-1, 1:-1], 0, 1
        while change > 0.5:
            before = u.copy()
            inner[:] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
            steps, change = steps + 1, np.abs(u - before).max()
        return u, steps

    both(solve)


def test_a_mask_writes_through_a_channel(backend):
    image = np.ones((2, 2, 3), np.uint8)
    image[..., 0][np.eye(2, dtype=bool)] = 0
    assert image.sum(-1).tolist() == [[2, 3], [3, 2]]


def test_a_sum_of_squares_has_64_bits(backend):
    assert int((np.full((256, 256), 200, np.uint8).astype(np.int64) ** 2).sum()) == 2_621_440_000


def test_timestamps_keep_their_seconds(backend):
    assert np.diff(np.array([1.7e9, 1.7e9 + 1, 1.7e9 + 30])).tolist() == [1, 29]


def test_gravity_in_si_units_and_a_tight_tolerance(backend):
    masses, apart = np.array([1.989e30, 5.972e24]), np.array([1.496e11, 0, 0])
    assert float(6.674e-11 * masses.prod() / (apart**2).sum()) == pytest.approx(3.5422368558580452e22, rel=1e-14)
    root = np.array(1.0)
    for _ in range(5):
        root = (root + 2 / root) / 2
    assert abs(root * root - 2) < 1e-14


def test_an_ill_conditioned_fit_meets_its_points(backend):
    def fitted(np):
        x = np.linspace(0, 1, 24)
        return np.polyval(np.polyfit(x, np.exp(x), 11), x)

    both(fitted)


@pytest.mark.parametrize("line", VIEWS, ids=lambda line: line[:40])
def test_views_and_writes(backend, line):
    check(line)


@pytest.mark.parametrize("line", VIEWS + CALLS, ids=lambda line: line[:40])
def test_recipes(line):
    """A function is traced at its second call with like arguments, and its recipe is followed from then on."""
    with ts.use_backend("cpu"):
        for _ in range(3):
            check(line)


def test_a_write_through_a_view_costs_what_it_touches(backend):
    x = np.asarray(numpy.zeros((512, 512))) + 1
    ts.compute(x)
    inner = x[1:-1, 1:-1]
    with ts.profile() as profile:
        inner[3, :8] = 2
        ts.compute(x)
    whole = ts.asarray(numpy.zeros((512, 512))) + 1
    ts.compute(whole)
    with ts.profile() as released:
        whole[4, 1:9] = 2
        ts.compute(whole)
    assert [launch.schedule for launch in profile.launches] == [launch.schedule for launch in released.launches]
    assert float(x.sum()) == 512 * 512 + 8


def test_a_loop_over_changing_slices_stops_compiling(backend):
    x, sources = np.asarray(numpy.arange(400.0).reshape(20, 20)), []
    for i in range(1, 20):
        with ts.profile() as profile:
            x[i] += x[i - 1]
            ts.compute(x)
        sources.append({launch.source for launch in profile.launches})
    assert set.union(*sources[6:]) <= set.union(*sources[:6])
    assert_same(x, numpy.arange(400.0).reshape(20, 20).cumsum(0))


def test_32_bit_code_has_the_launches_of_twinshade(backend):
    def ops(xp):
        x = xp.asarray(numpy.ones((4, 4), "f4"))
        with ts.profile() as profile:
            ts.compute((xp.exp(x * 0.5) @ x.T).mean(0))
        return len(profile.launches), any("from_words" in launch.ops for launch in profile.launches)

    assert ops(np) == ops(ts)


def test_numpys_functions_stay_on_the_device(backend):
    x, host = np.arange(4.0) * 2, numpy.ones(4)
    with ts.profile() as profile:
        found = numpy.concatenate([numpy.sqrt(x), host + x, numpy.linalg.norm(x, keepdims=True)])
    assert type(found) is np.ndarray and not profile.transfers
    host += x
    assert host.tolist() == [1, 3, 5, 7]


class Gappy:
    """Like a pandas Series, it answers ufuncs itself and its methods skip NaN."""

    def __init__(self, values):
        self.values = numpy.asarray(values)

    def __array__(self, dtype=None, copy=None):
        return self.values

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return Gappy(getattr(ufunc, method)(*map(numpy.asarray, inputs), **options))

    def __getattr__(self, name):
        return functools.partial(getattr(numpy, f"nan{name}"), self.values)


def test_an_array_with_its_own_rules_keeps_them(backend):
    def program(np):
        x, total = Gappy([1, numpy.nan, 4]), np.ones(3)
        np.add(total, x, out=total)
        names = "sum", "mean", "std", "max", "argmin", "cumsum"
        return [getattr(np, name)(x) for name in names], np.sqrt(x).sum(), (np.ones(3) * x).sum(), total, np.array(x)

    both(program)


def test_asarray_takes_the_elements_of_a_matrix(backend):
    both(lambda np: np.asarray(numpy.eye(2).view(numpy.matrix)).sum(0))


def test_the_ufuncs_of_scipy_read_their_operands(backend):
    def program(np):
        x, out = np.linspace(0, 1, 3), np.zeros((2, 3))
        scipy.special.expit(x, out=out[1])
        return scipy.special.erf(x), scipy.special.gammaln(x[1]), scipy.special.sici(x), out

    both(program)


def test_a_mask_writes_to_a_scalar_as_to_an_array_with_no_axes(backend):
    x, expected = np.arange(3.0), numpy.array(1.0)
    element = x[1]
    element[element > 0] = expected[expected > 0] = 7
    assert_same([element, x], [expected[()], numpy.arange(3.0)])


def test_numpys_assertions_compare_the_elements(backend):
    np.testing.assert_equal([np.arange(3), np.ones(2).sum()], [numpy.arange(3), 2])
    with np.testing.assert_raises(AssertionError):
        np.testing.assert_almost_equal(np.arange(3.0), np.ones(3))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: np.array(["a"]), "strings"),
        (lambda: np.zeros(1, "M8[s]"), "dates"),
        (lambda: np.zeros(1, "i4,f4"), "records"),
        (lambda: np.sum(numpy.ma.array([1], mask=[1])), "masked arrays"),
        (lambda: np.ones((2, 2)) * numpy.eye(2).view(numpy.matrix), "matrix"),
        (lambda: np.sum(numpy.eye(2).view(numpy.matrix), 0), "matrix"),
        (lambda: np.asanyarray(numpy.eye(2).view(numpy.matrix)), "matrix"),
        (lambda: np.ma, "masked arrays"),
        (lambda: np.array([None]), "objects"),
        (lambda: np.quantile([1], 0.5, weights=[1]), "weights"),
        (lambda: np.errstate(divide="raise"), "floating-point flags"),
        (lambda: np.asarray(numpy.ones(2), copy=False), "copy"),
        (lambda: np.fill_diagonal(numpy.eye(2), 0), "cannot write"),
        (lambda: numpy.asarray(np.ones(2)).fill(0), "read-only"),
        (lambda: np.lib.stride_tricks.as_strided(np.ones(2), (3,), (8,)).sum(), "outside"),
        (lambda: ts.jit(lambda: np.random.rand(2))(), "every call"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(call, cause):
    with ts.use_backend("cpu"), pytest.raises((TypeError, ValueError, AttributeError, IndexError), match=cause):
        call()


def test_files_and_pickles_keep_64_bits(backend):
    x, one, many = np.array([2**60 + 1, 3])[::-1], io.BytesIO(), io.BytesIO()
    np.save(one, x)
    np.savez(many, x=x)
    assert numpy.load(io.BytesIO(one.getvalue())).tolist() == [3, 2**60 + 1]
    with np.load(io.BytesIO(many.getvalue())) as archive:
        for again in archive["x"], np.load(io.BytesIO(one.getvalue())), pickle.loads(pickle.dumps(x)):
            assert type(again) is np.ndarray and again.dtype is numpy.dtype(int) and again.tolist() == [3, 2**60 + 1]


@pytest.mark.parametrize("name", ["sum", "take", "nanstd", "transpose", "fft.rfft", "linalg.eig", "random.normal"])
def test_a_function_has_its_name_and_pickles(name):
    ours, theirs = map(operator.attrgetter(name), (np, numpy))
    assert ours.__name__ == theirs.__name__ and pickle.loads(pickle.dumps(ours)) is ours


def test_the_page_runs(backend):
    assert type(run_page("numpy-namespace.md")["u"]) is np.ndarray
