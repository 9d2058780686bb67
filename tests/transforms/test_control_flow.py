"""Loops and branches, against Python's own."""

import numpy as np
import pytest
from pages import run_page
from support import assert_close

import twinshade as ts


@pytest.fixture(params=["eager", "jit"])
def run(request, backend):
    return ts.jit if request.param == "jit" else lambda fn: fn


def recur(xp, w, h, xs):
    ys = []
    for x in xs:
        h = xp.tanh(h @ w + x)
        ys.append(h * 2)
    return h, xp.stack(ys)


def scanned(w, h, xs, reverse=False, unroll=1):
    def step(h, x):
        h = ts.tanh(h @ w + x)
        return h, h * 2

    return ts.scan(step, h, xs, reverse=reverse, unroll=unroll)


@pytest.fixture
def rnn(rng):
    return [rng.standard_normal(shape, "f4") / 2 for shape in ((5, 5), (3, 5), (7, 3, 5))]


def assert_all_close(got, want, **tolerance):
    assert len(got) == len(want)
    for ours, theirs in zip(got, want, strict=True):
        assert_close(ours, theirs, **tolerance)


@pytest.mark.parametrize("unroll", [1, 3, True])
def test_scan_in_both_directions(run, rnn, unroll):
    assert_all_close(run(scanned)(*rnn, False, unroll), recur(np, *rnn))
    last, ys = recur(np, *rnn[:2], rnn[2][::-1])
    assert_all_close(run(scanned)(*rnn, True, unroll), (last, ys[::-1]))


def test_carries_may_nest_swap_repeat_and_stand_still(run):
    def step(c, x):
        new = {"same": c["same"], "b": c["a"] + c["b"], "a": c["b"], "twice": [c["b"], c["b"]], "none": None}
        return new | {"z": c["z"] * 1j, "fixed": 7, "empty": c["empty"]}, (x, None, c["a"] > 2)

    start = {"a": 0, "b": 1, "same": np.arange(3), "twice": [0, 0], "none": None}
    start |= {"z": np.ones(2, "c8"), "fixed": 0, "empty": np.zeros((0, 2))}
    last, (xs, nothing, large) = run(lambda c, xs: ts.scan(step, c, xs))(start, np.arange(7.0))
    assert [int(x) for x in (last["a"], last["b"], *last["twice"], last["fixed"])] == [13, 21, 13, 13, 7]
    assert nothing is last["none"] is None and last["empty"].shape == (0, 2)
    assert_all_close((last["same"], last["z"], xs), (np.arange(3), np.full(2, -1j), np.arange(7.0)))
    assert large.tolist() == [False] * 4 + [True] * 3


@pytest.mark.parametrize("length", [0, 1, 2])
def test_very_short_scans(run, length):
    xs = np.arange(1.0, 1 + 3 * length).reshape(length, 3)
    total, sums = run(lambda xs: ts.scan(lambda c, x: (c + x, c + x), ts.zeros(3), xs))(xs)
    assert_all_close((total, sums), (xs.sum(0), xs.cumsum(0)))


def test_a_python_number_takes_the_dtype_that_the_body_gives(run):
    total, _ = run(lambda xs: ts.scan(lambda c, x: (c + x, None), 0, xs))(np.array([0.5, 0.25]))
    assert float(total) == 0.75
    assert float(run(lambda p: ts.cond(p, lambda: 1, lambda: ts.asarray(2.5)))(np.array(True))) == 1.0


def test_the_start_of_a_loop_is_left_as_it_was(run):
    def fill(x):
        def body(i, a):
            a[i] = a[i - 1] + 1
            return a

        return ts.fori_loop(1, 40, body, x), x

    x = ts.zeros((40, 512)) + 1
    ts.compute(x)
    assert_all_close(run(fill)(x), (np.arange(1.0, 41)[:, None] + np.zeros(512), np.ones((40, 512))))


def collatz(n):
    def step(state):
        n, steps = state
        return ts.cond(n % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, n), steps + 1

    return ts.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]


def test_the_data_decides_loops_and_branches(run):
    count = run(collatz)
    assert [int(count(np.array(n))) for n in (1, 6, 7)] == [0, 8, 16]
    assert run(ts.vmap(collatz))(np.array([1, 6, 7, 3])).tolist() == [0, 8, 16, 7]
    assert int(run(lambda n: ts.while_loop(lambda n: n > 0, lambda n: n + 1, n, max_trips=5))(np.array(1))) == 6


def test_loops_nest_and_take_bounds_from_arrays(run):
    def triangle(n):
        return ts.fori_loop(0, n, lambda i, total: ts.fori_loop(0, i, lambda j, t: t + i * j, total), 0)

    want = [sum(i * j for i in range(n) for j in range(i)) for n in (-2, 0, 5, 6)]
    assert [int(run(triangle)(np.array(n))) for n in (-2, 0, 5, 6)] == want
    assert run(ts.vmap(triangle))(np.array([-2, 0, 5, 6])).tolist() == want


def test_a_body_is_planned_once_whatever_the_length(backend, rnn):
    plans = [ts.explain(scanned, *rnn[:2], np.zeros((n, 3, 5))) for n in (4, 400)]
    assert len(plans[0].launches) == len(plans[1].launches) < 8 and "repeat" in str(plans[0])


def test_read_backs_show_and_only_one_branch_runs(backend):
    choose = ts.jit(lambda p, x: ts.cond(p > 0, ts.exp, ts.sin, x))
    assert "reading back" in str(ts.explain(choose, 1.0, np.ones(3)))
    x = ts.ones(3) * 2
    choose(1.0, x)
    with ts.profile() as profile:
        choose(-1.0, x)
    assert "download" in str(profile) and "sin" in str(profile) and "exp" not in str(profile)


@pytest.mark.parametrize("unroll", [1, 4])
def test_a_scan_over_a_length_known_at_run_time(backend, rnn, rng, unroll):
    traces = []
    run = ts.jit(lambda *a: traces.append(1) or scanned(*a, unroll=unroll), dynamic={2: 0})
    for n in (5, 8, 6):
        xs = rng.standard_normal((n, 3, 5), "f4")
        assert_all_close(run(*rnn[:2], xs), recur(np, *rnn[:2], xs))
    assert len(traces) == 1


def loss(results):
    return (results[0] ** 2).sum() + (results[1] ** 3).sum()


@pytest.mark.parametrize("reverse", [False, True])
def test_gradients_of_a_scan_are_those_of_the_unrolled_loop(run, rnn, reverse):
    def looped(*a):
        return loss(scanned(*a, reverse))

    def unrolled(w, h, xs):
        return loss(recur(ts, w, h, xs[::-1] if reverse else xs))

    def second(fn):
        return ts.grad(lambda *a: ts.sum(ts.grad(fn)(*a) ** 2), (0, 1, 2))

    assert_all_close(run(ts.grad(looped, (0, 1, 2)))(*rnn), ts.grad(unrolled, (0, 1, 2))(*rnn), rtol=1e-3)
    assert_all_close(run(second(looped))(*rnn), second(unrolled)(*rnn), rtol=1e-3)


def power_past_ten(x, **bound):
    return ts.while_loop(lambda y: y < 10, lambda y: y * x, x, **bound)


def test_the_gradient_of_a_while_loop_needs_a_bound(run):
    slope = ts.grad(lambda x: power_past_ten(x, max_trips=8))
    assert [float(run(slope)(np.float32(x))) for x in (2, 3, 11)] == [4 * 2**3, 3 * 3**2, 1]
    assert run(ts.vmap(slope))(np.array([2.0, 3, 11])).tolist() == [32, 27, 1]
    total = ts.grad(lambda xs: ts.vmap(lambda x: power_past_ten(x, max_trips=8))(xs).sum())
    assert run(total)(np.array([2.0, 3, 11])).tolist() == [32, 27, 1]
    with pytest.raises(ts.GradientError, match="max_trips"):
        run(ts.grad(power_past_ten))(2.0)


def test_a_branch_not_taken_adds_no_nan_to_a_gradient(run):
    def safe(w, x):
        return ts.cond(x > 0, lambda: w * ts.sqrt(x), lambda: w * x)

    xs = np.array([4.0, 0, -1])
    got = run(ts.grad(lambda w, xs: ts.vmap(safe, (None, 0))(w, xs).sum(), (0, 1)))(np.float32(3), xs)
    assert_all_close(got, (np.float32(1), [0.75, 3, 3]))
    assert float(run(ts.grad(safe, 1))(np.float32(3), np.float32(0))) == 3


def test_vmap_of_a_scan(run, rnn, rng):
    w, h, _ = rnn
    batch = rng.standard_normal((4, 7, 3, 5), "f4")
    want = [np.stack(part) for part in zip(*(recur(np, w, h, xs) for xs in batch), strict=True)]
    assert_all_close(run(ts.vmap(scanned, (None, None, 0)))(w, h, batch), want)


def test_custom_rules_hold_inside_loops(run):
    halved = ts.custom_vjp(lambda x: x * 1)
    halved.defvjp(lambda x: (halved(x), None), lambda _, g: (g / 2,))
    slope = ts.grad(lambda x: ts.fori_loop(0, 3, lambda i, y: halved(y), x))
    assert float(run(slope)(np.float32(5))) == 1 / 8


def test_parity_covers_loops(rnn):
    assert ts.parity(scanned, *rnn).ok


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ts.scan(lambda c, x: (c + x, None), 0.0, np.ones((2, 3))), ts.ShapeError, "keep one shape"),
        (lambda: ts.scan(lambda c, x: (c + x, None), ts.asarray(0), np.ones(2)), ts.DTypeError, "keep one dtype"),
        (lambda: ts.scan(lambda c, x: c, 0, np.ones(2)), ts.ArgumentError, "pair"),
        (lambda: ts.scan(lambda c, x: ((c, c), x), 0, np.ones(2)), ts.TwinshadeError, "carry"),
        (lambda: ts.scan(lambda c, x: (c, x), 0), ts.ArgumentError, "length"),
        (lambda: ts.scan(lambda c, x: (c, x), 0, (np.ones(2), np.ones(3))), ts.ShapeError, "equal"),
        (lambda: ts.while_loop(lambda x: x > 0, abs, np.ones(2)), ts.ShapeError, "scalar"),
        (lambda: ts.while_loop(lambda x: x, abs, 1.0), ts.DTypeError, "condition"),
        (lambda: ts.fori_loop(0, 2.5, lambda i, x: x, 0), ts.TwinshadeError, "bound"),
        (lambda: ts.fori_loop(0, 2, lambda i, x: x + 1 if i else x, 0), ts.TraceError, "traced"),
        (lambda: ts.cond(True, lambda: ts.ones(2), lambda: ts.ones(3)), ts.ShapeError, "one shape"),
    ],
)
def test_mistakes_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_the_page_on_control_flow(backend):
    assert_close(run_page("control-flow.md")["root"], np.sqrt(2))


def test_a_branch_or_a_body_writes_to_nothing_outside_it(backend):
    def mark(a):
        a[0] = 9
        return a

    x = ts.zeros(2)
    assert ts.cond(False, mark, lambda a: a, x).tolist() == [0, 0]
    for call in (
        lambda: ts.cond(False, lambda: mark(x), lambda: x),
        lambda: ts.fori_loop(0, 2, lambda i, c: mark(x), x),
    ):
        with pytest.raises(ts.TraceError, match="made outside"):
            call()
    assert x.tolist() == [0, 0]


def test_no_gradient_passes_through_what_the_result_does_not_need(run):
    def step(carry, x):
        return (carry[0] * x, ts.sqrt(ts.sum(carry[0] ** 2))), None

    assert run(ts.grad(lambda a: ts.scan(step, (a, 0.0), np.array([2.0, 3]))[0][0].sum()))(np.zeros(2)).tolist() == [
        6,
        6,
    ]
    steps = ts.grad(lambda x: x * ts.while_loop(lambda c: c < 10, lambda c: c + ts.stop_gradient(x), 0.0))
    assert float(run(steps)(np.float32(3))) == 12


def test_an_example_that_skips_a_branch_does_not_run_its_loop(run):
    def climb(x):
        return ts.cond(x > 0, lambda: ts.while_loop(lambda c: c < 10, lambda c: c + x, 0.0), lambda: 0.0)

    assert run(ts.vmap(climb))(np.array([-1.0, 4, 5])).tolist() == [0, 12, 10]
    assert ts.vmap(climb)(np.zeros(0)).shape == (0,)


def test_a_custom_rule_may_use_an_argument_that_has_no_gradient(run):
    scaled = ts.custom_vjp(lambda s, x: x, nondiff_argnums=(0,))
    scaled.defvjp(lambda s, x: (x, None), lambda s, _, g: (g * s,))
    slope = ts.grad(lambda x: ts.scan(lambda c, s: (scaled(s, c), None), x, np.array([2.0, 3]))[0])
    assert float(run(slope)(np.float32(1))) == 6


def test_what_is_scanned_is_made_once_before_the_loop():
    def run(a, b):
        return ts.scan(lambda c, x: (c @ x, None), ts.eye(64), ts.concat([a, b]), unroll=2)[0]

    plan = ts.explain(run, *np.ones((2, 8, 64, 64), "f4"))
    assert [n < plan.loops[0].first for n, launch in enumerate(plan.launches) if "concat" in launch.ops] == [True]
