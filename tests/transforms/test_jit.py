"""Lazy arrays, and tracing and replay."""

import pickle
from collections import namedtuple

import numpy as np
import pytest
from support import assert_close

import twinshade as ts

Pair = namedtuple("Pair", "first second")


@ts.jit
def doubled(x):
    return x * 2


def test_an_array_is_a_snapshot(backend):
    data = np.arange(5.0)
    x = ts.asarray(data)
    data[:] = 9
    np.asarray(x)[:] = 8
    assert_close(x + 0, np.arange(5.0))


def test_one_trace_for_each_signature(backend):
    traces = []

    @ts.jit
    def scale(x, factor, power=1):
        traces.append(x.shape)
        return x**power * factor

    x = np.arange(6.0)
    for factor in (1.5, -2.0, float("inf")):
        assert_close(scale(x + 1, factor), (x + 1) * factor)
        assert_close(scale(ts.asarray(x) + 1, factor), (x + 1) * factor)
    assert len(traces) == 1
    assert_close(scale(x, 2.0, power=2), x**2 * 2)
    assert_close(scale(x[:3], 2.0), x[:3] * 2)
    assert len(traces) == 3


def test_a_float_that_python_needs_counts_by_value(backend):
    fn = ts.jit(lambda x, scale: x * 2 if scale > 1 else x * 3)
    assert [fn(np.float32([1]), scale).item() for scale in (2.0, 0.5, 2.0)] == [2, 3, 2]


def test_nested_arguments_and_results(backend):
    constant = ts.asarray([1.0, 2.0]) * 3

    @ts.jit
    def fn(tree, empty):
        return {"sum": Pair(tree["a"][0] + tree["b"], tree["b"]), "same": [constant, constant + 1, empty, "text"]}

    for b in (np.float32(2), np.float32(5)):
        result = fn({"a": [np.ones(3)], "b": b}, np.zeros((0, 2)))
        assert_close(result["sum"].first, np.ones(3) + b)
        assert_close(result["sum"].second, b)
        for got, want in zip(result["same"], ([3.0, 6.0], [4.0, 7.0], np.zeros((0, 2))), strict=False):
            assert_close(got, want)
        assert result["same"][3] == "text"


def test_a_constant_that_is_both_used_and_returned(backend):
    weights = ts.asarray(np.arange(6.0).reshape(2, 3))
    fn = ts.jit(lambda x: (x + (shifted := weights.T + 1), shifted))
    for _ in range(2):
        assert_close(ts.stack(fn(np.ones((3, 2)))), [np.arange(6.0).reshape(2, 3).T + n for n in (2, 1)])


def test_results_outlive_later_calls(backend):
    results = [doubled(np.full(5, n)) for n in range(4)]
    for n, result in enumerate(results):
        assert_close(result, np.full(5, 2 * n))


def test_constants_are_computed_once_and_shared_by_traces(backend, rng):
    host = rng.standard_normal((40, 30), np.float32)
    weights = ts.asarray(host)
    fn = ts.jit(lambda x: x @ ts.tanh(weights).T)
    with ts.profile() as profile:
        for rows in (2, 2, 5):
            assert_close(fn(np.ones((rows, 30))), np.ones((rows, 30)) @ np.tanh(host).T)
    assert sum("tanh" in launch.ops for launch in profile.launches) == 1
    assert sum(transfer.nbytes == host.nbytes for transfer in profile.transfers) == 1


def test_reading_a_traced_value_names_the_way_out(backend):
    with pytest.raises(ts.TraceError, match=r"result of sum.*ts\.where"):
        ts.jit(lambda x: x if float(ts.sum(x)) else -x)(np.ones(3))


def test_jitted_functions_nest_and_pickle(backend):
    assert_close(ts.jit(lambda x: doubled(x) + 1)(np.ones(3)), np.full(3, 3.0))
    assert_close(pickle.loads(pickle.dumps(doubled))(np.ones(3)), np.full(3, 2.0))
    assert_close(pickle.loads(pickle.dumps(ts.jit(ts.exp)))(np.zeros(3)), np.ones(3))


def test_a_loop_that_reads_as_it_goes_does_not_start_again_each_time(backend):
    x = ts.asarray(np.ones(8))
    with ts.profile() as profile:
        for step in range(40):
            x = x + 1
            assert float(ts.max(x)) == step + 2
    assert max(launch.source.count("\n") for launch in profile.launches) < 150


def test_costly_work_with_two_readers_runs_once(backend):
    a = ts.asarray(np.ones((8, 8)))
    product = a @ a
    first, second = product + 1, product * 2
    with ts.profile() as profile:
        assert_close(first, np.full((8, 8), 9.0))
        assert_close(second, np.full((8, 8), 16.0))
    assert sum("matmul" in launch.ops for launch in profile.launches) == 1


def test_a_returned_constant_that_is_computed_between_two_plans(backend):
    constant = ts.asarray(np.arange(4.0)) + 100
    fn = ts.jit(lambda x: (x * 2, constant))
    fn(np.ones(4))
    np.asarray(constant)
    assert_close(ts.stack(fn(ts.asarray(np.ones(4)))), [np.full(4, 2.0), np.arange(4.0) + 100])


def test_a_complex_scalar_with_one_plane_computed(backend):
    assert doubled(ts.conj(ts.asarray(1 + 2j))).item() == 2 - 4j


def test_a_loop_over_large_batches_does_not_hoard_them(backend):
    total = ts.asarray(0)
    with ts.profile() as profile:
        for _ in range(12):
            total = total + ts.asarray(np.ones(2**22, np.uint8))[0]
    assert profile.launches and total.item() == 12


def test_constants_that_wait_for_the_plan_may_turn_out_not_to_be_flat(backend, rng, monkeypatch):
    monkeypatch.setattr("twinshade.transforms.replay.is_likely_flat", lambda node: True)
    a, b, x = (rng.standard_normal(shape, np.float32) for shape in ((37, 50), (50, 41), (5, 37)))
    left, right = ts.asarray(a), ts.asarray(b)
    assert_close(ts.jit(lambda x: x @ (left @ right))(x), x @ (a @ b))
