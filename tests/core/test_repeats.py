"""A call or a run that is remembered does what the first one did."""

import numpy as np
import pytest
from novelty import watching
from support import assert_close

import twinshade as ts
import twinshade.numpy as tn
from twinshade.compiler.patches import LARGE
from twinshade.shared.definitions.op import define

ROUNDS = range(4)


def downloads(profile):
    return sum(transfer.kind == "download" for transfer in profile.transfers)


@pytest.mark.parametrize("xp", [ts, tn])
def test_a_write_that_ran_in_place_spares_an_array_that_is_held_the_next_time(backend, xp):
    ours, theirs = xp.zeros((8, LARGE), "f4"), np.zeros((8, LARGE), "f4")
    kept = []
    for n in range(12):
        if n % 4 == 3:
            kept += [(ours.copy(), theirs.copy()) if n % 8 == 3 else (ours * 2, theirs * 2)]
        ours[5] = theirs[5] = n + 1
        ts.compute(ours)
    for pair in [*kept, (ours, theirs)]:
        assert_close(*pair)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_numbers_are_not_remembered_with_their_calls(backend, dtype):
    def results(xp, number):
        x = xp.array([1, -2, 4], dtype)
        y = x.copy()
        y[1:] = number
        return x * number, number - x, xp.where(x > 0, x, number), y, x * np.float64(number), abs(x) ** number

    for number in [0.0, -0.0, 2, 2.0, 0.5, -1.5] * 3:
        for ours, theirs in zip(results(tn, number), results(np, number), strict=True):
            assert ours.dtype == theirs.dtype
            np.testing.assert_allclose(np.asarray(ours), theirs, 1e-5)
            np.testing.assert_array_equal(np.signbit(np.asarray(ours)), np.signbit(theirs))


def test_keys_that_are_equal_in_python_stay_apart():
    x = ts.arange(6).reshape(2, 3)
    for _ in ROUNDS:
        assert [x[key].shape for key in (1, True, slice(1, 2), (1, 2))] == [(3,), (1, 2, 3), (1, 3), ()]
        with pytest.raises(ts.DTypeError):
            x[1.0:2]


def test_indices_on_the_device_are_not_remembered(backend):
    ours, theirs = ts.arange(20).reshape(4, 5), np.arange(20).reshape(4, 5)
    for n in ROUNDS:
        rows, columns = np.array([n, n - 1]), np.array([4 - n, 0])
        ours[ts.asarray(rows), 1:3] = theirs[rows, 1:3] = -n
        assert_close(ours[ts.asarray(rows), ts.asarray(columns)], theirs[rows, columns])
    assert_close(ours, theirs)


def test_an_integer_need_not_fit_the_dtype_that_it_is_compared_with():
    x = np.array([0, 7, 255], np.uint8)
    for n in [3, 7, 9, 256, -1, 2**70]:
        assert (tn.array(x) < n).tolist() == (x < n).tolist()
    with pytest.raises(OverflowError):
        tn.array(x) + 256


def test_a_check_of_values_is_made_every_time():
    for _ in ROUNDS:
        assert (tn.array([2, 3]) ** tn.array([2, 1])).tolist() == [4, 3]
    with pytest.raises(ValueError, match="negative integer powers"):
        tn.array([2, 3]) ** tn.array([2, -1])


def test_a_remembered_call_has_a_gradient():
    def loss(x):
        return tn.sum(x[1:] * 3.0)

    for _ in ROUNDS:
        loss(tn.ones(3))
    assert ts.grad(loss)(tn.ones(3)).tolist() == [0, 3, 3]


def test_a_long_recipe_computes_nothing_twice(rng):
    a, b = rng.standard_normal((150, 150), "f4") + 30 * np.eye(150, dtype="f4"), rng.standard_normal(150, "f4")
    counts = []
    for _ in ROUNDS:
        with ts.use_backend("cpu"), ts.profile() as profile:
            assert_close(ts.linalg.solve(a, b), np.linalg.solve(a, b))
        counts.append(len(profile.launches))
    assert max(counts) <= counts[0] + 2


def test_a_mask_is_counted_once_for_each_of_its_values(backend):
    theirs = np.arange(12, dtype="f4").reshape(3, 4)
    ours = ts.asarray(theirs)
    mask, expected = ours > 4, theirs > 4
    for n in ROUNDS:
        with ts.profile() as profile:
            ours[mask] = ours[mask] * 2 + ours[mask]
        theirs[expected] *= 3
        assert downloads(profile) == 1
        assert_close(ours, theirs)
        mask[0, n] = expected[0, n] = True


def test_the_ends_of_long_arrays_share_plans():
    with ts.use_backend("cpu"), watching() as seen:
        for n in range(100_000, 100_030):
            assert int(ts.asarray(np.arange(n))[-1]) == n - 1
    assert seen.plans <= 5


def test_scatters_into_a_long_array_share_plans(backend):
    with watching() as seen:
        for n in range(600, 612):
            ours, theirs, places = ts.zeros(2**16), np.zeros(2**16), np.arange(n) * 7
            ours[ts.asarray(places)] = theirs[places] = 1
            assert_close(ours, theirs)
    assert seen.plans <= 5


def test_a_function_of_what_a_mask_chooses_is_assigned_with_no_count(backend):
    def steps(xp):
        x, z = xp.arange(-6.0, 6).reshape(3, 4), xp.arange(12).reshape(4, 3).T * (1 + 2j)
        for n in ROUNDS:
            x[x > n] = x[x > n] ** -1.5 * x[0, 0]
            mask = abs(z) < 9
            z[mask] = z[mask] ** 2 + x[mask]
            x[mask] += n
        return x, z

    with ts.profile() as profile:
        found = steps(tn)
    assert downloads(profile) == 0
    for ours, theirs in zip(found, steps(np), strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs, 1e-12)


def test_what_a_mask_chose_is_a_copy_with_its_own_length(backend):
    def results(xp):
        x = xp.arange(-3, 3) * 1
        mask, y = x >= 0, x.copy()
        early, written, halved = x[mask], x[mask], x[mask]
        x[:] = 2 * x
        mask[0] = True
        view = written[1:]
        written += 5
        y[y < 0] = y[y >= 0]
        y[y > 1] = y[y > 1] / 4
        with pytest.raises(ValueError, match="assignment"):
            x[x > 0] = x[x > -1]
        with pytest.raises(TypeError):
            halved /= 2
        return early, view, y, x[x > 0] + x[x < -2], 2 ** x[x > 0], x[x > 0] @ x[x > 0], early[early > 0] * [3, 4]

    for ours, theirs in zip(results(tn), results(np), strict=True):
        assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())


def test_what_a_mask_chose_is_a_constant_of_a_later_trace():
    x = tn.arange(4.0)
    chosen = x[x > 1]
    assert ts.grad(lambda y: tn.sum(y * chosen))(tn.ones(2)).tolist() == [2, 3]


def test_views_at_new_places_trace_no_op():
    def sweep(x, rows):
        for i in rows:
            x[i, 1:-1] += x[i - 1, 2:] * x[i, i]

    ours, theirs = tn.ones((20, 20)), np.ones((20, 20))
    sweep(ours, range(4, 8))
    before = define.cache_info().misses
    sweep(ours, range(8, 12))
    assert define.cache_info().misses == before
    sweep(theirs, range(4, 12))
    assert ours.tolist() == theirs.tolist()


def test_a_complex_function_is_an_op_for_each_plane(backend):
    parts = [0.0, -1.5, 2.0, np.inf, np.nan]
    z = np.array([complex(a, b) for a in parts for b in parts], "c8")
    for function, operands in [(tn.exp, [z]), (tn.multiply, [z, z[:, None]]), (tn.divide, [z.real, 2 - 1j])]:
        with ts.profile() as profile, np.errstate(all="ignore"):
            found = np.asarray(function(*(tn.array(x) if np.ndim(x) else x for x in operands)))
            expected = getattr(np, function.__name__)(*operands)
        assert len(profile.launches) <= 2
        np.testing.assert_allclose(found.view("f4"), expected.view("f4"), 1e-5)


def test_steps_that_differ_at_random_come_to_need_no_plans(rng):
    x, lengths = np.arange(9.0), rng.integers(0, 4, 2500)
    with ts.use_backend("cpu"), watching() as seen:
        values, sums = tn.array(x), tn.zeros(len(lengths))
        for i, n in enumerate(lengths):
            sums[i] = values[:n] @ values[1 : n + 1]
        assert sums.tolist() == [x[:n] @ x[1 : n + 1] for n in lengths]
    assert seen.plans <= 46


def test_nested_loops_over_short_axes_share_a_plan():
    x = np.arange(3**4 * 2.0).reshape(3, 3, 3, 3, 2)
    with ts.use_backend("cpu"), watching() as seen:
        ours = tn.array(x)
        assert all(ours[index].tolist() == x[index].tolist() for index in np.ndindex(3, 3, 3, 3))
    assert seen.plans <= 1
