"""Lengths known at run time: their values against NumPy's, and how little a new one costs."""

import numpy as np
import pytest
from novelty import watching
from pages import run_page
from support import assert_close

import twinshade as ts


def block(xp, x, w):
    """Padding would leak into each of these."""
    scores = x @ x.T / 8
    weights = xp.exp(scores - scores.max(1, keepdims=True))
    mixed = weights / weights.sum(1, keepdims=True) @ x @ w
    edged = xp.pad(mixed, ((1, 1), (0, 0)))
    return edged[2:] - edged[:-2] + mixed[::-1], x.mean(0), x.std(), xp.cumsum(x, axis=0)[-1], xp.sort(x[:, 0])


def test_a_new_length_within_a_capacity_costs_nothing(backend, rng):
    traces, w = [], rng.standard_normal((6, 5), "f4")
    run = ts.jit(lambda x: traces.append(1) or block(ts, x, w), dynamic={"x": 0})
    for n, is_new in ((16, True), (9, False), (13, False), (1, True), (17, True), (32, False), (10, False)):
        x = rng.standard_normal((n, 6), "f4")
        traces.clear()
        with watching() as seen:
            got = run(x)
        assert bool(traces) == bool(seen.plans) == is_new
        for ours, theirs in zip(got, block(np, x, w), strict=True):
            assert_close(ours, theirs)


def test_padding_stays_out_of_a_convolution_and_its_gradient(backend, rng):
    w = rng.standard_normal((3, 3, 2, 4), "f4")

    def loss(x):
        return ts.mean(ts.nn.max_pool(ts.nn.conv(x + 1, w, padding="same"), 2) ** 2)

    run = ts.jit(ts.value_and_grad(loss), dynamic={0: (0, 1, 2)})
    for shape in ((4, 8, 16, 2), (3, 6, 10, 2), (3, 7, 13, 2)):
        x = rng.standard_normal(shape, "f4")
        for ours, exact in zip(run(x), ts.value_and_grad(loss)(x), strict=True):
            assert_close(ours, np.asarray(exact))


def test_an_integer_may_be_a_length(backend):
    traces, x = [], ts.arange(40.0)
    window = ts.jit(lambda x, n: traces.append(1) or (x[n : 2 * n].sum() / n, x[:n], n + 1), dynamic={"n": True})
    for n in (9, 16, 12):
        mean, head, more = window(x, n)
        assert (float(mean), head.tolist(), more) == (np.arange(n, 2 * n).mean(), list(range(n)), n + 1)
    assert len(traces) == 1


def test_an_empty_array_leaves_its_other_lengths_free(backend):
    def edges(xp, x):
        none = x[1:] - x[:-1]
        return none, none.sum(0), none.sum() + x, xp.concat([none, x])

    traces = []
    run = ts.jit(lambda x: traces.append(1) or edges(ts, x), dynamic={0: (0, 1)})
    for n in (5, 8, 6):
        x = np.arange(n, dtype="f4")[None]
        for ours, theirs in zip(run(x), edges(np, x), strict=True):
            assert_close(ours, theirs)
    assert len(traces) == 1


def test_code_that_needs_a_value_gets_a_plan_for_each_and_explain_says_why(backend):
    def weighted(x):
        return x * np.arange(x.shape[0])

    run = ts.jit(weighted, dynamic={0: {0: "rows"}})
    for n in (5, 6):
        assert_close(run(np.ones(n)), np.arange(float(n)))
    text = str(ts.explain(run, np.ones(5)))
    assert "rows = 5 alone" in text and f"{__file__}:{weighted.__code__.co_firstlineno + 1}" in text


def test_a_branch_on_a_length_holds_on_both_sides(backend):
    run = ts.jit(lambda x: x[:12] if x.shape[0] > 12 else -x, dynamic={0: 0})
    for n in (16, 12, 13, 9):
        assert_close(run(np.arange(n)), np.arange(12) if n > 12 else -np.arange(n))


def masked(xp, v, i):
    v[v > 299 - i * 3] *= 0.5
    return v


def shrinking(xp, v, i):
    v[i] = v[i:].max() - v[:i].sum() % 3
    return v


def cornered(xp, v, i):
    square = v.reshape(15, 20).copy()
    square[i % 14 :, i % 14 + 1 :] *= -1
    return square.reshape(300)


@pytest.mark.parametrize("step", [masked, shrinking, cornered])
def test_eager_loops_with_changing_shapes_stop_compiling(backend, step):
    ours, theirs = ts.arange(300.0), np.arange(300.0)
    with watching() as seen:
        for i in range(90):
            ours, theirs = step(ts, ours, i), step(np, theirs, i)
            assert_close(ours, theirs)
    assert seen.plans <= 12


@pytest.mark.parametrize("wrap", [ts.jit, lambda fn: fn])
def test_many_pieces_of_differing_lengths_join_with_few_programs(gpu, rng, wrap):
    pieces = [rng.standard_normal(n, "f4") for n in rng.integers(1, 40, 500)]
    with watching() as seen:
        assert_close(wrap(ts.concat)(pieces), np.concatenate(pieces))
    assert seen.plans <= 16 >= len(seen.programs)


def test_many_uneven_pieces_may_be_complex_and_have_gradients(backend, rng):
    pieces = [rng.standard_normal((2, n), "f4") for n in rng.integers(1, 4, 60)]
    whole = np.concatenate(pieces, 1)
    assert_close(ts.concat([x * 1j for x in pieces], axis=1), whole * 1j)
    assert_close(
        ts.grad(lambda x: ts.sum(ts.concat([*pieces[:30], x, *pieces[31:]], axis=1) * whole))(pieces[30]), pieces[30]
    )


def test_the_page_on_jit(backend):
    assert run_page("jit.md")["cache"][:4, 0].tolist() == [1, 1, 1, 0]


def test_a_length_is_the_number_that_a_python_integer_would_be(backend):
    def numbers(x):
        n = x.shape[0]
        return (x < n).sum(), x.sum() / (n * n * n * n), isinstance(n, int), {"300": 1, "301": 2}[f"{n}"]

    run = ts.jit(numbers, dynamic={0: 0})
    for n in (300, 301):
        for ours, theirs in zip(run(x := np.full(n, 100, np.uint8)), numbers(x), strict=True):
            assert_close(ts.asarray(ours), theirs, elementwise=True)


def test_a_users_op_keeps_its_answers_when_its_sizes_become_lengths(backend):
    @ts.op
    def scaled(x, by):
        return ts.lang.Map(x.shape, x.dtype, lambda i: x[i] * (by * 10**9 if isinstance(by, int) else 0) + x.shape[0])

    for k in range(1, 9):
        assert_close(scaled(np.ones(k + 2), k), np.full(k + 2, k * 1e9))
