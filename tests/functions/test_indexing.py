"""Indexing, padding, sorting and scattering: random keys against NumPy, the stated edges, and launch counts."""

import numpy as np
import pytest
from support import assert_close

import twinshade as ts
from twinshade.runtime.runtime import Runtime

MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


@pytest.fixture
def cpu():
    with ts.use_backend("cpu"):
        yield


def random_key(rng, shape):
    def bound():
        return None if rng.random() < 0.4 else int(rng.integers(-7, 8))

    key, axis = [], 0
    while axis < len(shape) and rng.random() < 0.9:
        n, kind = shape[axis], rng.integers(9)
        if kind == 0:
            key.append([None, None, True, False][rng.integers(4)])
        elif kind == 1 and not any(item is ... for item in key):
            key.append(...)
            axis += rng.integers(len(shape) - axis + 1)
        elif kind == 2:
            key.append(rng.random(shape[axis : axis + rng.integers(1, 3)]) < 0.5)
            axis += key[-1].ndim
        elif kind in (3, 4, 5) and n:
            key.append(rng.integers(-n, n, [None, (1,), (2,), (20, 1), (0, 1)][rng.integers(5)]))
            axis += 1
        else:
            key.append(slice(bound(), bound(), [None, 1, 2, 3, -1, -2][rng.integers(6)]))
            axis += 1
    return tuple(key)


def test_random_keys_read_and_write_as_in_numpy(cpu, rng):
    for _ in range(200):
        shape = tuple(rng.choice(7, rng.integers(5), p=[0.04, *[0.16] * 6]))
        host, key = rng.integers(0, 999, shape).astype(np.int32), random_key(rng, shape)
        x = ts.asarray(host)
        try:
            want = host[key].copy()
        except IndexError:
            with pytest.raises(ts.IndexingError):
                x[key]
            continue
        if rng.random() < 0.5:
            ours = tuple(ts.asarray(item) if isinstance(item, np.ndarray) else item for item in key)
        else:
            ours = key
        assert np.array_equal(x[ours], want), (shape, key)
        values = rng.integers(-999, 0, want.shape[rng.integers(want.ndim + 1) :])
        host[key], x[ours] = values, values
        assert np.array_equal(x, host), (shape, key)


def test_pads_wider_than_the_axis(cpu, rng):
    for mode in MODES * 8:
        x, widths = rng.integers(0, 99, rng.integers(1, 5, 2)), rng.integers(0, 12, (2, 2))
        assert_close(ts.pad(x, widths, mode), np.pad(x, widths, mode))


@pytest.mark.parametrize("n", [0, 1, 16, 17, 32, 33, 64, 65, 257, 1025])
def test_lengths_around_the_blocks(cpu, rng, n):
    x = rng.integers(0, 20, (2, n))
    assert_close(ts.argsort(x, descending=True), np.argsort(-x, kind="stable"))
    assert_close(ts.cumsum(x, axis=1), np.cumsum(x, axis=1))
    assert_close(ts.bincount(x[0] // 8), np.bincount(x[0] // 8))
    assert_close(ts.unique(x), np.unique(x))
    assert_close(ts.argwhere(x), np.argwhere(x))


def test_an_axis_longer_than_any_loop(backend, rng):
    x = rng.integers(0, 1000, 70_001)
    assert_close(ts.argsort(x), np.argsort(x, kind="stable"))
    assert_close(ts.segment_sum(x, x % 3, 3), np.bincount(x % 3, x).astype(np.int32))


def test_device_indices_out_of_range_read_the_nearest_and_write_nothing(backend):
    x, i = ts.asarray([[1, 2], [3, 4]]), ts.asarray([2, -3, 2**31 - 1, -(2**31), -1])
    assert_close(x[i, 0], [3, 1, 3, 1, 3])
    assert_close(x[0, ts.asarray([2**32 - 1], dtype=ts.uint32)], [2])
    x[ts.zeros(5, dtype=ts.int32), i] = [5, 6, 7, 8, 9]
    assert_close(x, [[1, 9], [3, 4]])


def test_results_are_copies_even_when_nothing_moves(cpu):
    x = ts.zeros(3)
    for y in (x[:], x[...], ts.reshape(x, 3), ts.transpose(x), ts.pad(x, 0), ts.concat([x]), ts.tile(x, 1)):
        assert y._node is x._node
        y[0] = 1
        assert_close(y, [1.0, 0, 0])
    assert_close(x, np.zeros(3))


def test_a_mask_takes_a_scalar_under_jit_but_cannot_select(cpu):
    def clear(x):
        x[x < 0] = 0
        return x

    assert_close(ts.jit(clear)(np.array([-1, 2])), [0, 2])
    with pytest.raises(ts.TraceError):
        ts.jit(lambda x: x[x < 0])(np.array([-1, 2]))


def test_a_loop_over_slices_shares_one_definition():
    x = ts.zeros((100, 8))
    assert len({x[start : start + 10]._node.source[0] for start in range(2, 90)}) == 1


def assign_steps(xp, count):
    y = xp.ones((600, 2))
    for i in range(1, count):
        y[i, 1] = y[i - 1, 1] - y[i - 1, 0] / 100
        y[i, 0] = y[i - 1, 0] + y[i, 1] / 100
    return y


def stack_sums(xp, count):
    return xp.stack([xp.sum(xp.arange(3.0) * i) for i in range(count)])


@pytest.mark.parametrize("loop", [assign_steps, stack_sums])
def test_a_long_loop_repeats_a_few_short_plans(cpu, monkeypatch, loop):
    graphs, prepare = set(), Runtime.prepare
    monkeypatch.setattr(Runtime, "prepare", lambda self, graph: graphs.add(graph) or prepare(self, graph))
    assert_close(loop(ts, 200), loop(np, 200))
    assert len(graphs) <= 6 and max(len(graph.steps) for graph in graphs) < 100


def test_values_under_a_mask_must_match_its_count(cpu):
    x = ts.arange(4)
    for mask in (x > 1, x > 9, np.arange(4) > 1):
        with pytest.raises(ts.ShapeError, match="assignment"):
            x[mask] = [7, 8, 9]
    assert x.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["webgl", "webgpu"])
def test_launch_counts(name):
    def launches(fn, *shape):
        return ts.explain(fn, np.zeros(shape, np.float32), backend=name).launches

    for mode in MODES:
        assert len(launches(lambda x, mode=mode: ts.pad(x, 9, mode, ((1, 2), (3, 4))), 5, 7)) == 1
    assert len(launches(lambda x: ts.nn.space_to_batch_nd(x, [2, 2], [(1, 0), (0, 0)]), 1, 5, 4, 3)) == 1
    assert len(launches(lambda x: ts.nn.batch_to_space_nd(x, [2, 2], [(1, 0), (0, 0)]), 4, 5, 4, 3)) == 1
    assert len(launches(ts.cumsum, 2**20)) <= 9
    passes = launches(ts.sort, 2**20)
    assert len(passes) <= 36
    assert len({launch.source for launch in passes}) <= 7


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ts.IndexingError, lambda x: x[2]),
        (ts.IndexingError, lambda x: x[:, [0, -4]]),
        (ts.IndexingError, lambda x: x[[2**40]]),
        (ts.IndexingError, lambda x: x[0, 0, 0]),
        (ts.IndexingError, lambda x: x[..., ...]),
        (ts.IndexingError, lambda x: x[1.0]),
        (ts.IndexingError, lambda x: x["a"]),
        (ts.IndexingError, lambda x: x[[True, False, True]]),
        (ts.IndexingError, lambda x: x[[0, 1], [0, 1, 2]]),
        (ts.IndexingError, lambda x: x[:0][ts.asarray([0])]),
        (ts.ArgumentError, lambda x: x[::0]),
        (ts.ShapeError, lambda x: x.__setitem__(0, [1, 2])),
        (ts.ShapeError, lambda x: x.__setitem__(x == 0, [1, 2])),
        (ts.ShapeError, lambda x: ts.reshape(x, (4, -1))),
        (ts.ShapeError, lambda x: ts.concat([x, x.T])),
        (ts.ArgumentError, lambda x: ts.stack([])),
        (ts.AxisError, lambda x: ts.permute_dims(x, (0,))),
        (ts.ArgumentError, lambda x: ts.pad(x, -1)),
        (ts.ArgumentError, lambda x: ts.pad(x, 1.5)),
        (ts.ArgumentError, lambda x: ts.pad(x, 1, "mirror")),
        (ts.ShapeError, lambda x: ts.pad(x, [(1, 1)] * 3)),
        (ts.ShapeError, lambda x: ts.pad(x[:0], 1, "edge")),
        (ts.LimitError, lambda x: ts.pad(x, 2**20)),
        (ts.ShapeError, lambda x: ts.nn.space_to_batch_nd(x, [2], [(0, 0)])),
        (ts.ShapeError, lambda x: ts.nn.batch_to_space_nd(x, [2], [(4, 3)])),
        (ts.ArgumentError, lambda x: ts.scatter_nd(x, [[0]], 1, mode="mean")),
        (ts.ArgumentError, lambda x: ts.top_k(x, 4)),
        (ts.ArgumentError, lambda x: ts.bincount([-1])),
    ],
)
def test_bad_input(cpu, error, call):
    with pytest.raises(error):
        call(ts.zeros((2, 3)))
