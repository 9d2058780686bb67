"""The composite forms: each WebGPU schedule, and each expansion, against NumPy at awkward sizes."""

import numpy as np
import pytest
from case_check import with_lengths
from small_models import write_onnx
from support import assert_close, offered, only_schedule, pretending

import twinshade as ts
from twinshade.backends.webgpu.schedules.kinds import Staged, StreamRows, StreamTiles
from twinshade.backends.webgpu.wgsl import LAUNCH_WORK
from twinshade.functions import selection
from twinshade.shared.expansions import streams


def run(fn, *args):
    with ts.profile() as profile:
        result = np.asarray(fn(*map(ts.asarray, args)))
    return result, [launch.schedule for launch in profile.launches]


def both_ways(fn, *args, schedule, **capabilities):
    """The result of a schedule, and that of the expansion, which WebGL always runs."""
    with pretending("webgpu", **capabilities):
        whole, schedules = run(fn, *args)
    assert any(name.startswith(schedule) for name in schedules), schedules
    with ts.use_backend("webgl"):
        return whole, run(fn, *args)[0]


@pytest.mark.parametrize("shape", [(17,), (37, 50), (3, 2049), (70_001,)])
def test_scans(shape, rng):
    x = rng.integers(-(2**31), 2**31, shape, np.int32)
    for got in both_ways(lambda x: ts.cumsum(x + 1, axis=-1) - x, x, schedule="workgroup scan"):
        np.testing.assert_array_equal(got, np.cumsum(x + 1, -1, np.int32) - x)


def test_a_scan_of_floats_at_a_length_known_at_run_time(rng):
    x = rng.uniform(0.999, 1.001, (3, 2500)).astype(np.float32)
    with pretending("webgpu"):
        assert_close(with_lengths(lambda x: ts.cumprod(x, axis=1), x), np.cumprod(x.astype(float), 1), 1e-4)


def awkward_floats(rng, shape):
    x = np.round(rng.standard_normal(shape) * 10.0 ** rng.integers(-3, 9, shape), 2).astype(np.float32)
    return np.where(
        rng.random(shape) < 0.2, rng.choice(np.float32([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0]), shape), x
    )


@pytest.mark.parametrize(
    ("shape", "schedule"), [((301, 3), "bitonic"), ((5, 2, 37), "bitonic"), ((2048,), "bitonic"), ((3, 9001), "radix")]
)
def test_sorts_are_stable_with_nan_last(shape, schedule, rng):
    x = awkward_floats(rng, shape)
    for got in both_ways(ts.argsort, x, schedule=schedule):
        np.testing.assert_array_equal(got, np.argsort(x, kind="stable"))


@pytest.mark.parametrize(("dtype", "passes"), [(np.bool_, 1), (np.int8, 1), (np.uint16, 2), (np.uint32, 4)])
def test_a_radix_sort_makes_a_pass_for_each_byte_that_a_key_can_have(dtype, passes, rng):
    x = rng.integers(0, 2**32, 2100).astype(dtype) if dtype is not np.bool_ else rng.random(2100) < 0.5
    with pretending("webgpu"):
        got, schedules = run(lambda x: ts.argsort(x, descending=True), x)
    np.testing.assert_array_equal(got, np.argsort(-x.astype(np.int64), kind="stable"))
    assert schedules.count("radix sort, move") == passes


@pytest.mark.parametrize("largest", [True, False])
def test_top_k_of_long_rows_goes_by_blocks(largest, rng):
    x = awkward_floats(rng, (70_001, 2))
    x[:, 1] = np.where(np.arange(70_001) % 999, -np.inf if largest else np.nan, x[:, 1])  # ties with the padding
    ranks = np.unique(x, return_inverse=True)[1]
    for got in both_ways(lambda x: ts.top_k(x, 128, 0, largest=largest).indices, x, schedule="bitonic"):
        np.testing.assert_array_equal(got, np.argsort(-ranks if largest else ranks, 0, stable=True)[:128])


@pytest.mark.parametrize("n", [100, 3000])
def test_sorts_at_a_length_known_at_run_time(n, rng):
    x = awkward_floats(rng, (3, n))
    with pretending("webgpu"):
        np.testing.assert_array_equal(with_lengths(ts.argsort, x), np.argsort(x, kind="stable"))


@pytest.mark.parametrize(("count", "bins", "rest"), [(5001, 7, ()), (999, 3001, ()), (301, 50, (3,))])
@pytest.mark.parametrize(("name", "ufunc"), [("sum", np.add), ("max", np.maximum), ("min", np.minimum)])
def test_scatters_of_integers(name, ufunc, count, bins, rest, rng):
    x, places = rng.integers(-999, 999, (count, *rest), np.int32), rng.integers(-2, bins + 2, count, np.int32)
    want = np.full((bins, *rest), {"sum": 0, "max": -(2**31), "min": 2**31 - 1}[name], np.int32)
    ufunc.at(want, places[inside := (places >= 0) & (places < bins)], x[inside])
    for got in both_ways(lambda x, at: getattr(ts, f"segment_{name}")(x, at, bins), x, places, schedule="atomic"):
        np.testing.assert_array_equal(got, want)


def test_the_last_write_wins_and_floats_are_sorted_before_they_add(rng):
    x, places = rng.standard_normal(5001, np.float32), rng.integers(0, 300, 5001, np.int32)

    def assign(x, places):
        y = ts.zeros(310)
        y[places] = x
        return y

    want = np.zeros(310, np.float32)
    want[places] = x
    for got in both_ways(assign, x, places, schedule="atomic"):
        np.testing.assert_array_equal(got, want)
    for got in both_ways(lambda x, places: ts.segment_sum(x, places, 310), x, places, schedule="radix"):
        assert_close(got, np.bincount(places, x, 310))


def test_an_assignment_needs_no_scan_after_its_sort(rng):
    x, places = rng.standard_normal((3, 200), np.float32), rng.integers(0, 50, (3, 200), np.int32)
    want = np.zeros((3, 60), np.float32)
    np.put_along_axis(want, places, x, 1)
    with ts.use_backend("cpu"):
        got, launches = run(lambda x, places: ts.scatter_along_axis(ts.zeros((3, 60)), places, x), x, places)
        assert len(launches) <= len(run(ts.argsort, places)[1]) + 3
    np.testing.assert_array_equal(got, want)


def planned(fn, *shapes, **capabilities):
    with pretending("webgpu", **capabilities):
        return ts.explain(fn, *(np.broadcast_to(np.float32(0), shape) for shape in shapes), portable=False)


def test_a_sort_of_rows_of_one_is_not_padded_past_the_limit():
    assert max(storage.nbytes for storage in planned(ts.argsort, (2**25, 1)).buffers) <= 2**28


def attend(q, k, v, visible=True, bias=0.0, cap=None):
    k, v = (np.repeat(x.astype(float), q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT / np.sqrt(q.shape[-1])
    scores = np.where(visible, (scores if cap is None else cap * np.tanh(scores / cap)) + bias, -np.inf)
    powers = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e300))
    return powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300) @ v


def heads(rng, queries, keys, depth=20, width=38):
    shapes = (2, 4, queries, depth), (2, 2, keys, depth), (2, 2, keys, width)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


@pytest.fixture
def stream(request):
    with only_schedule("streams", request.param):
        yield request.param


STREAMS = [
    StreamTiles(32, 32, 32, 2),
    StreamTiles(64, 64, 64),
    StreamTiles(64, 32, 64, height=8),
    StreamRows(32, 16, 3),
    StreamRows(128, 64),
]


@pytest.mark.parametrize("stream", STREAMS, indirect=True, ids=repr)
def test_each_stream_under_a_window_that_hides_whole_tiles_and_rows(stream, rng):
    q, k, v = heads(rng, 70, 150)
    offsets, bias = np.int32([[-5], [90]]), rng.standard_normal((4, 1, 150), np.float32)
    got, schedules = run(
        lambda *x: ts.nn.attention(*x[:4], causal=True, window=30, offset=x[4], softcap=3), q, k, v, bias, offsets
    )
    assert schedules == [str(stream), "merge of parts"][: 1 + (stream.parts > 1)]
    behind = np.arange(70)[:, None] + offsets[..., None, None] - np.arange(150)
    assert_close(got, attend(q, k, v, (behind >= 0) & (behind < 30), bias, 3))


@pytest.mark.parametrize("stream", [StreamTiles(64, 32, 96)], indirect=True, ids=repr)
def test_a_stream_of_packed_values_whose_width_is_no_power_of_two(stream, rng):
    q, k = (rng.standard_normal((1, n, 16), np.float32) for n in (70, 128))
    codes = rng.integers(0, 256, (1, 96, 128), np.uint8)
    v = (ts.packed(codes, "uint8", codes.shape) * 0.5).mT
    got, schedules = run(lambda q, k: ts.nn.attention(q, k, v), q, k)
    assert schedules == [str(stream)]
    assert_close(got, attend(q, k, codes.mT * 0.5))


@pytest.mark.parametrize(("queries", "keys"), [(1, 1100), (21, 45)])
def test_streams_at_lengths_known_at_run_time(queries, keys, rng):
    q, k, v = heads(rng, queries, keys, 8, 8)
    jitted = ts.jit(ts.nn.attention, dynamic={0: {2: "queries"}, 1: {2: "keys"}, 2: {2: "keys"}})
    with pretending("webgpu"):
        ts.compute(jitted(*(x * np.nan for x in heads(rng, queries, keys + 9, 8, 8))))
        got, schedules = run(jitted, q, k, v)
    assert schedules[0].startswith("streamed")
    assert_close(got, attend(q, k, v))


def by_hand(q, k, v, bias):
    scores = ts.einsum("bqhd,bkhd->bhqk", q / 20**0.25, k / 20**0.25) + bias
    powers = ts.exp(scores - scores.max(-1, keepdims=True))
    return (powers / powers.sum(-1, keepdims=True)) @ v.transpose(0, 2, 1, 3)


def with_softmax(q, k, v, bias):
    scores = q.transpose(0, 2, 1, 3).reshape(8, -1, 20) @ k.transpose(0, 2, 3, 1).reshape(8, 20, -1) / 20**0.5
    return ts.nn.softmax(scores.reshape(2, 4, 19, 33) + bias) @ v.transpose(0, 2, 1, 3)


@pytest.mark.parametrize("spelling", [by_hand, with_softmax])
def test_attention_is_found_in_separate_ops(spelling, rng, monkeypatch):
    q, k, v = (rng.standard_normal((2, n, 4, 20), np.float32) for n in (19, 33, 33))
    bias = rng.standard_normal((19, 33), np.float32)
    monkeypatch.setattr(streams, "HELD", 8 * 33 * 4)
    for got in both_ways(spelling, q, k, v, bias, schedule="streamed"):
        assert_close(got, attend(*(x.transpose(0, 2, 1, 3) for x in (q, k, v)), bias=bias))


def test_shares_that_are_also_a_result_are_stored(rng):
    q, k, v = (rng.standard_normal((19, 8), np.float32) for _ in range(3))
    with pretending("webgpu"):
        shares, mixed = ts.jit(lambda q, k, v: (p := ts.nn.softmax(q @ k.T), p @ v))(q, k, v)
        powers = np.exp(q.astype(float) @ k.T)
        assert_close(shares, powers / powers.sum(1, keepdims=True))
        assert_close(mixed, powers / powers.sum(1, keepdims=True) @ v)


@pytest.mark.parametrize("name", ["webgpu", "webgl"])
def test_long_attention_takes_memory_in_proportion_to_its_length(name):
    x = np.broadcast_to(np.float32(0), (16, 8192, 64))
    with ts.use_backend(name):
        forward = ts.explain(lambda *x: ts.nn.attention(*x, causal=True), x, x, x)
        backward = ts.explain(ts.grad(lambda *x: ts.sum(ts.nn.attention(*x, causal=True) ** 2), (0, 1, 2)), x, x, x)
    for plan, arrays in ((forward, 16), (backward, 32)):  # the scores alone would be 128 of them
        assert sum(storage.nbytes for storage in plan.buffers) < arrays * x.nbytes


def test_one_query_with_more_scores_than_may_be_held(rng, monkeypatch):
    q, k, v = (rng.standard_normal((1, n, 4), np.float32) for n in (1, 50, 50))
    monkeypatch.setattr(streams, "HELD", 10)
    with ts.use_backend("cpu"):
        assert_close(ts.nn.softmax(ts.matmul(k[0], q[0, 0]) / 2) @ v[0], attend(q, k, v)[0, 0])


def test_a_stream_of_deep_scores_is_cut_into_launches_that_a_watchdog_lets_pass():
    plan = planned(ts.nn.attention, (2**14, 1024), (2**14, 1024), (2**14, 4))
    assert sum(launch.schedule.startswith("streamed") for launch in plan.launches) == 2**38 // LAUNCH_WORK


def test_quantiles_with_too_many_comparisons_for_one_array_are_sorted():
    plan = planned(lambda x: ts.quantile(x, [0.1, 0.9]), (2**27,), buffer_bytes=2**32, binding_bytes=2**31)
    assert any("argsort" in launch.ops for launch in plan.launches)


def test_quantiles_of_long_rows_are_selected_without_a_sort(backend, rng, monkeypatch):
    monkeypatch.setattr(selection, "_LONG", 100)
    x = rng.standard_normal((3, 1000), np.float32) * np.float32([[1e-30], [1e30], [1]])
    x[1, :600], x[1, :3], x[2, 5] = -7, [np.inf, -np.inf, 0], np.nan
    with ts.profile() as profile:
        assert_close(
            ts.quantile(x, [0.1, 0.5], axis=1), np.quantile(x.astype(float), [0.1, 0.5], axis=1), elementwise=True
        )
    assert not any("argsort" in launch.ops for launch in profile.launches)
    slopes = ts.grad(lambda x: ts.sum(ts.median(x, axis=1)))(x[:2])
    assert_close(slopes, [np.isin(x[0], np.sort(x[0])[499:501]) / 2, (x[1] == -7) / 597])


@pytest.fixture
def halving(tmp_path):
    """Runs an ONNX graph with "float16-compute"."""

    def run_graph(text, *args):
        with pretending("webgpu", half=offered("half"), workgroup_bytes=2**15):
            return run(ts.load(write_onnx(tmp_path / "model.onnx", text), precision="float16-compute"), *args)

    return run_graph


@pytest.mark.parametrize("parts", [1, 3])
def test_products_in_float16_have_long_sums_in_float32_and_no_new_overflow(halving, parts, rng):
    a, b = rng.uniform(0.5, 1, (70, 3000)).astype(np.float32), rng.uniform(0.5, 1, (3000, 37)).astype(np.float32)
    a[3], a[4, 7], b[:, 9] = 400, 1e6, b[:, 9] * 900
    text = "g (float[70, 3000] a, float[3000, 37] b) => (float[70, 37] y) { y = MatMul(a, b) }"
    offered("half")
    with only_schedule("contractions", Staged((4, 4), (8, 8), 32, half=True, parts=parts, rounds=4), half=True):
        got, schedules = halving(text, a, b)
    assert schedules[0] == "staged 32x32x32 by 4x4, float16"
    np.testing.assert_allclose(got, a.astype(float) @ b, rtol=1e-2)


def test_large_products_are_halved_only_where_the_precision_allows(tmp_path):
    text = "g (float[1024, 1024] a, float[1024, 1024] b) => (float[1024, 1024] y) { y = MatMul(a, b) }"
    path, x = write_onnx(tmp_path / "model.onnx", text), np.zeros((1024, 1024), np.float32)
    with pretending("webgpu", half=True):
        plans = [ts.explain(ts.load(path, precision=p), x, x, portable=False) for p in ("float16", "float16-compute")]
    assert [any("float16" in launch.schedule for launch in plan.launches) for plan in plans] == [False, True]


def test_attention_in_float16_has_its_scores_in_float32_and_no_new_overflow(halving, rng):
    q, k, v = (rng.standard_normal((1, 40, 8), np.float32) for _ in range(3))
    q[0, :, 0], k[0, :, 0], q[0, 5], v[0, :, 1] = 64, 64, 0, 60_000  # scores that float16 could not tell apart
    text = """g (float[1, 40, 8] q, float[1, 8, 40] k, float[1, 40, 8] v) => (float[1, 40, 8] y) {
        s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }"""
    got, schedules = halving(text, q, k.mT, v)
    assert schedules == ["streamed 64x64x32, float16"]
    np.testing.assert_allclose(got, attend(q * 8**0.5, k, v), rtol=1e-2, atol=1e-2)


def test_exported_attention_that_zeroes_the_rows_which_see_nothing(rng, tmp_path):
    q, k, v = (rng.standard_normal((1, 20, 8), np.float32) for _ in range(3))
    visible = np.tri(20, k=-2, dtype=bool)
    text = """g (float[1, 20, 8] q, float[1, 8, 20] k, float[1, 20, 8] v) => (float[1, 20, 8] y) <float[1] zero = {0}> {
        s = MatMul(q, k) m = Add(s, mask) p = Softmax(m) n = IsNaN(p) z = Where(n, zero, p) y = MatMul(z, v) }"""
    path = write_onnx(tmp_path / "model.onnx", text, mask=np.where(visible, 0, -np.inf).astype(np.float32))
    for got in both_ways(ts.load(path), q, k.mT, v, schedule="streamed"):
        assert_close(got, attend(q * 8**0.5, k, v, visible))


def test_a_radix_sort_keeps_a_binding_for_its_scratch():
    x = np.broadcast_to(np.float32(0), (2**25 + 4,))  # of two windows each
    plan = ts.explain(lambda *xs: ts.argsort(sum(x[:9000] for x in xs)), *[x] * 4, backend="webgpu")
    assert max(len(launch.reads + launch.writes) for launch in plan.launches) <= 8
