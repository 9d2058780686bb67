"""TF.js graph models: control flow, tensor lists, and the ways in which weights are stored."""

import numpy as np
import pytest
from small_models import Graph, dense_graph, edit
from support import assert_close

import twinshade as ts
from twinshade.importers import limits

FLOATS = {"element_dtype": "DT_FLOAT"}
X = np.arange(6, dtype=np.float32).reshape(3, 2)


@pytest.fixture
def graph():
    return Graph()


@pytest.fixture
def cpu():
    with ts.use_backend("cpu"):
        yield


def results(model, **feed):
    return list(model.run(feed).values())


def test_switch_and_merge_take_one_branch(graph, backend, tmp_path):
    x = graph.input("x", (2,))
    positive = graph.add("Greater", graph.add("Sum", x, [0]), 0.0)
    fork, pivot = graph.add("Switch", x, positive), graph.add("Switch", positive, positive)
    chosen = graph.add("Merge", graph.add("Neg", fork), graph.add("Square", f"{fork}:1"))
    constants = [graph.constant(10 + n, "^" + graph.add("Identity", f"{pivot}:{n}")) for n in range(2)]
    model = ts.load(graph.write(tmp_path, chosen, f"{chosen}:1", graph.add("Merge", *constants)))
    assert [y.tolist() for y in results(model, x=[3, -1])] == [[9, 1], 1, 11]
    assert [y.tolist() for y in results(model, x=[-3, 1])] == [[3, -1], 0, 10]
    with pytest.raises(ts.ModelError, match="not taken"):
        model.run({"x": [-3, 1]}, f"{fork}:1")


def doubling(graph, folder):
    """Doubles x until it reaches the limit, and counts the trips."""
    exits = graph.loop(
        "while",
        [graph.input("x", ()), 0],
        [graph.input("limit", ())],
        lambda x, n, limit: graph.add("Less", x, limit),
        lambda x, n, limit: [graph.add("Mul", x, 2.0), graph.add("AddV2", n, 1)],
    )
    return ts.load(graph.write(folder, *exits))


def test_a_loop_whose_length_depends_on_the_data(graph, backend, tmp_path):
    model = doubling(graph, tmp_path)
    for x, limit, want in ((1, 100, [128, 7]), (3, 10, [12, 2]), (5, 1, [5, 0])):
        assert results(model, x=x, limit=limit) == want


def test_an_endless_loop_is_stopped(graph, cpu, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TRIPS", 50)
    with pytest.raises(ts.LimitError, match=r"'while'.*50 trips"):
        doubling(graph, tmp_path).run({"x": 0, "limit": 1})


def test_a_value_that_decides_a_loop_cannot_be_traced(graph, cpu, tmp_path):
    with pytest.raises(ts.TraceError, match="'while'"):
        ts.jit(doubling(graph, tmp_path))(np.float32(1), np.float32(9))


def test_nested_loops(graph, cpu, tmp_path):
    def outer_body(i, x):
        _, x = graph.loop(
            "inner",
            [0, x],
            [i],
            lambda j, x, i: graph.add("Less", j, i),
            lambda j, x, i: [graph.add("AddV2", j, 1), graph.add("AddV2", x, 1.0)],
        )
        return [graph.add("AddV2", i, 1), x]

    _, x = graph.loop("outer", [0, graph.input("x", (2,))], [], lambda i, x: graph.add("Less", i, 5), outer_body)
    assert_close(results(ts.load(graph.write(tmp_path, x)), x=[0, 1])[0], [10.0, 11.0])


@pytest.mark.parametrize("unrolled", [256, 2])
def test_a_running_sum_through_tensor_arrays(unrolled, graph, backend, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNROLLED", unrolled)
    x = graph.input("x", (None, 2))
    count = graph.add("StridedSlice", graph.add("Shape", x), [0], [1], [1], shrink_axis_mask=1)
    every = graph.add("Range", 0, count, 1)
    rows, sums = (graph.add("TensorArrayV3", count, dtype="DT_FLOAT") for _ in range(2))
    filled = graph.add("TensorArrayScatterV3", rows, every, x, f"{rows}:1")

    def body(i, total, flow, count, rows, filled, sums):
        total = graph.add("AddV2", total, graph.add("TensorArrayReadV3", rows, i, filled))
        return [graph.add("AddV2", i, 1), total, graph.add("TensorArrayWriteV3", sums, i, total, flow)]

    def condition(i, total, flow, count, *rest):
        return graph.add("Less", i, count)

    *_, flow = graph.loop("while", [0, [0.0, 0.0], f"{sums}:1"], [count, rows, filled, sums], condition, body)
    outputs = graph.add("TensorArrayGatherV3", sums, every, flow), graph.add("TensorArraySizeV3", sums, flow)
    model = ts.load(graph.write(tmp_path, *outputs))
    for rows in (np.tile(X, (2, 1)), X[:1]):
        got, size = results(model, x=rows)
        assert_close(got, rows.cumsum(0))
        assert size == len(rows)


def test_functional_control_flow(graph, backend, tmp_path):
    largest = graph.function("largest", ["row"], lambda row: [graph.add("TopKV2", row, 1) + ":values:0"])
    negated = graph.function(
        "negated", ["row"], lambda row: [graph.add("Sum", graph.add("Neg", row), [0], keep_dims=True)]
    )

    def body(i, rows, found):
        row = graph.add("TensorListGetItem", rows, i, -1, **FLOATS) + ":item:0"
        y = graph.add("StatelessIf", graph.add("Equal", i, 1), row, then_branch=negated, else_branch=largest)
        return [graph.add("AddV2", i, 1) + ":z:0", rows, graph.add("TensorListSetItem", found, i, f"{y}:output:0")]

    names = ["i", "rows", "found"]
    loop = graph.add(
        "StatelessWhile",
        0,
        graph.add("TensorListFromTensor", graph.input("x", (3, 2)), [2], **FLOATS),
        graph.add("TensorListReserve", [-1], 4, **FLOATS),
        cond=graph.function("condition", names, lambda i, *rest: [graph.add("Less", i, 3)]),
        body=graph.function("body", names, body),
    )
    model = ts.load(graph.write(tmp_path, graph.add("TensorListStack", f"{loop}:2", [-1])))
    assert_close(results(model, x=X)[0], [[1.0], [-5.0], [5.0], [0.0]])


def test_a_function_that_calls_itself(graph, tmp_path):
    again = graph.function("again", ["x"], lambda x: [graph.add("PartitionedCall", x, f={"func": {"name": "again"}})])
    with pytest.raises(ts.LimitError, match="32 deep"):
        ts.load(graph.write(tmp_path, graph.add("PartitionedCall", graph.input("x", ()), f=again)))


def test_tensor_lists(graph, cpu, tmp_path):
    x = graph.input("x", (3, 2))
    pushed = graph.add("TensorListPushBack", graph.add("EmptyTensorList", [3, 2], -1, **FLOATS), x)
    popped = graph.add("TensorListPopBack", graph.add("TensorListPushBack", pushed, X * 2), -1)
    scattered = graph.add("TensorListScatterV2", x, [3, 0, 1], [2], 5, **FLOATS)
    pieces = graph.add("TensorListSplit", x, [-1, 2], [1, 2], **FLOATS)
    array = graph.add("TensorArrayV3", 0, dtype="DT_FLOAT", dynamic_size=True)
    cases = {
        f"{popped}:1": X * 2,
        graph.add("TensorListLength", popped): 1,
        graph.add("TensorListGather", scattered, [3, 2, 1], -1): [X[0], [0, 0], X[2]],
        graph.add("TensorListStack", graph.add("TensorListResize", scattered, 2), -1): X[1:],
        graph.add("TensorListStack", graph.add("TensorListScatter", x, [2, 1, 0], [2], **FLOATS), -1): X[::-1],
        graph.add("TensorListGetItem", pieces, 1, -1): X[1:],
        graph.add("TensorListConcatV2", pieces, -1, []): X,
        graph.add("TensorArrayConcatV3", array, graph.add("TensorArraySplitV3", array, x, [2, 1], f"{array}:1")): X,
    }
    for got, want in zip(results(ts.load(graph.write(tmp_path, *cases)), x=X), cases.values(), strict=True):
        assert_close(got, want)


def test_sizes_that_depend_on_the_data(graph, backend, tmp_path):
    x = graph.input("x", (None,))
    kept = graph.add("GatherNd", x, graph.add("Where", graph.add("Greater", x, 0.0)))
    model = ts.load(
        graph.write(tmp_path, graph.add("Mul", kept, graph.add("Cast", graph.add("Size", kept), DstT="DT_FLOAT")))
    )
    for values, want in (([1, -1, 2], [2, 4]), ([1, 1, 2], [3, 3, 6]), ([-1, -1, -2], [])):
        assert results(model, x=values)[0].tolist() == want


def test_messages_are_passed_over(graph, cpu, tmp_path):
    message = graph.add("Const", name="message", dtype="DT_STRING")
    check = graph.add("Assert", True, message)
    path = graph.write(tmp_path, graph.add("Print", graph.add("Neg", graph.input("x", ()), f"^{check}"), message))
    (tmp_path / "shard0.bin").write_bytes(b"\2\0\0\0no\1")
    entry = {"name": message, "shape": [], "dtype": "string"}
    edit(path, lambda document: document["weightsManifest"][0]["weights"].insert(0, entry))
    assert results(ts.load(path), x=3) == [-3]


def test_a_placeholder_with_a_default(graph, cpu, tmp_path):
    scale = graph.add("PlaceholderWithDefault", 2.0, name="scale", dtype="DT_FLOAT")
    model = ts.load(graph.write(tmp_path, graph.add("Mul", graph.input("x", ()), scale)))
    assert [info.name for info in model.inputs] == ["x"]
    assert results(model, x=3) + results(model, x=3, scale=5) == [6, 15]


@pytest.mark.parametrize("shard_bytes", [7, 48])
def test_weights_span_shards(shard_bytes, cpu, tmp_path):
    path, reference = dense_graph(tmp_path, shard_bytes=shard_bytes)
    assert_close(ts.load(path).run({"x": X.T})["y"], reference(X.T))


@pytest.mark.parametrize(
    ("dtype", "quantization", "stored", "want"),
    [
        ("float32", {"dtype": "float16"}, np.float16([0.5, -3, 65504]), [0.5, -3, 65504]),
        ("float32", {"dtype": "uint8", "min": -1, "scale": 0.5}, np.uint8([0, 3, 255]), [-1, 0.5, 126.5]),
        ("float32", {"dtype": "uint16", "min": 2, "scale": 2}, np.uint16([0, 3, 65535]), [2, 8, 131072]),
        ("int32", {"dtype": "uint8", "min": -1, "scale": 0.5}, np.uint8([1, 3, 4]), [0, 1, 1]),
    ],
)
def test_quantised_weights(dtype, quantization, stored, want, graph, cpu, tmp_path):
    path = graph.write(tmp_path, graph.add("Identity", np.zeros(3, dtype)))
    (tmp_path / "shard0.bin").write_bytes(stored.tobytes())
    edit(path, lambda document: document["weightsManifest"][0]["weights"][0].update(quantization=quantization))
    assert_close(results(ts.load(path))[0], np.array(want, dtype), 0, 0)


@pytest.mark.parametrize("stored", ["uint8", "float16"])
def test_large_quantised_weights_keep_their_size(stored, graph, gpu, rng, tmp_path):
    codes, x = rng.integers(0, 256, (512, 384)).astype(stored), rng.standard_normal((2, 512), np.float32)
    quantization = {"dtype": stored, "min": -1, "scale": 2**-7}
    path = graph.write(tmp_path, graph.add("MatMul", graph.input("x", x.shape), np.zeros(codes.shape, np.float32)))
    (tmp_path / "shard0.bin").write_bytes(codes.tobytes())
    edit(path, lambda document: document["weightsManifest"][0]["weights"][0].update(quantization=quantization))
    ts.clear_caches()
    before = ts.memory().peak_bytes
    assert_close(results(ts.load(path), x=x)[0], x @ (codes / 128 - 1 if stored == "uint8" else codes), 1e-4)
    assert ts.memory().peak_bytes - before < 1.25 * codes.nbytes
