"""Exports with state, run-time lengths and loops in headless Chromium, against NumPy."""

import json

import numpy as np
import pytest
from browsing import PLANS, backend_of, rejection, run_many
from onnx import TensorProto, helper, numpy_helper, save
from pages import examples
from scipy.special import softmax
from support import assert_close, sample

import twinshade as ts

pytestmark = pytest.mark.parametrize("target", PLANS)
W = np.linspace(-1, 1, 15, dtype=np.float32).reshape(3, 5)


def check_runs(page, folder, target, runs, expected):
    """Returns the last state and the read-backs."""
    outputs, *rest = run_many(page, folder, target, runs)
    for got, inputs in zip(outputs, runs, strict=True):
        wanted = expected(*inputs)
        for pair in zip(got, wanted if isinstance(wanted, tuple) else [wanted], strict=True):
            assert_close(*pair)
    return rest


def launches(folder, target):
    return json.loads((folder / f"{target}.json").read_text())["launches"]


def with_model(page, folder, target, statements):
    script = f"""async ([folder, backend]) => {{
      const model = await (await import(`/${{folder}}/model.js`)).load({{ backend }});
      try {{ {statements} }} finally {{ model.dispose(); }}
    }}"""
    return page.evaluate(script, [folder.name, backend_of(page, target)])


# Each is a function of a library and of an array [n, 3].
BY_LENGTH = {
    "reductions": lambda xp, x: (xp.sum(1 / (1 + x * x), axis=0), xp.max(-xp.abs(x)), xp.mean(x), xp.argmin(x, axis=0)),
    "products": lambda xp, x: (x @ W, x @ x.T, x.T @ x),
    "moves": lambda xp, x: (x.T, xp.pad(x, 1), x[::-1], xp.concat([x, x[:1], x], axis=0), x[-1]),
    "slices that may be empty": lambda xp, x: (x[1:] - x[:-1], x[4:], x[:6], x[::3]),
    "sorting and scanning": lambda xp, x: (xp.sort(x, axis=0), xp.cumsum(x, axis=0)),
    "sizes": lambda xp, x: (x.shape[0] * 2, xp.arange(x.shape[0]), xp.squeeze(x[:, :1], axis=1), x),
    "a branch on the length": lambda xp, x: (x + 1 if x.shape[0] % 3 else x[:2] * 2,),
    "a plan for each length": lambda xp, x: (x * len(str(int(x.shape[0]) ** 3)),),
}


@pytest.mark.parametrize("name", sample(BY_LENGTH))
def test_every_length_up_to_the_capacity(name, target, page, folder, rng):
    ts.export(lambda x: BY_LENGTH[name](ts, x), [np.ones((11, 3))], folder, dynamic={"x": 0})
    runs = [[rng.standard_normal((n, 3), np.float32)] for n in rng.permutation(16) + 1]
    check_runs(page, folder, target, runs, lambda x: BY_LENGTH[name](np, x))


def test_attention_over_batches_and_tokens(target, page, folder, rng):
    @ts.jit(dynamic={"x": {0: "batch", 1: "tokens"}, "mask": {0: "batch", 1: "tokens"}})
    def attend(x, mask):
        return ts.nn.softmax(ts.where(mask[:, None], x @ x.mT, -1e9)) @ x

    ts.export(attend, [np.ones((3, 100, 6)), np.ones((3, 100), bool)], folder)
    shapes = [(4, 128), (1, 1), (2, 7), (1, 65), (3, 1), (2, 2), (4, 3)]
    runs = [[rng.standard_normal((*shape, 6), np.float32), rng.random(shape) < 0.8] for shape in shapes]
    check_runs(page, folder, target, runs, lambda x, m: softmax(np.where(m[:, None], x @ x.mT, -1e9), -1) @ x)


def test_two_lengths_of_which_either_may_leave_nothing(target, page, folder, rng):
    def slopes(x):
        return x[1:] - x[:-1], x[:, 1:].sum(1)

    ts.export(slopes, [np.ones((70, 70))], folder, dynamic={"x": (0, 1)})
    shapes = [(1, 9), (9, 1), (1, 1), (2, 128), (128, 2), (5, 7), (7, 5)]
    check_runs(page, folder, target, [[rng.standard_normal(shape, np.float32)] for shape in shapes], slopes)


def test_lengths_of_every_kind_of_dtype(target, page, folder, rng):
    def arrays(n):
        return [rng.integers(1, 9, (3, n)).astype(name) for name in ("bool", "int8", "uint16", "float16", "complex64")]

    ts.export(lambda xs: [x.T for x in xs], [arrays(8)], folder, dynamic={"xs": {1: "n"}})
    check_runs(page, folder, target, [arrays(n) for n in (8, 1, 3, 6)], lambda *xs: tuple(x.T for x in xs))


def test_a_dynamic_integer(target, page, folder):
    ts.export(lambda x, k: (x[:k], x * k), [np.ones(6), 7], folder, dynamic={"k": True})
    check_runs(page, folder, target, [[np.arange(6.0), k] for k in range(9)], lambda x, k: (x[:k], x * k))
    assert "from 0 to 8, not -1" in rejection(page, folder, target, "await model.run([new Float32Array(6), -1])")


def test_a_models_named_axis(target, page, folder, tmp_path, rng):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", n]) for name, n in (("x", 3), ("y", 5)))
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Softmax", ["h"], ["y"], axis=0)]
    graph = helper.make_graph(nodes, "g", [x], [y], [numpy_helper.from_array(W, "w")])
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "model.onnx")
    ts.export(ts.load(tmp_path / "model.onnx"), [np.ones((8, 3))], folder, dynamic="rows")
    runs = [[rng.standard_normal((n, 3), np.float32)] for n in range(1, 9)]
    check_runs(page, folder, target, runs, lambda x: softmax(x @ W, 0))


def test_lengths_are_told_by_the_data_or_refused(target, page, folder):
    def fn(x, y):
        return ts.reshape(x, (-1, 2)), x[:, :1] + y

    ts.export(fn, [np.ones((4, 3)), np.ones((4, 2))], folder, dynamic={"x": {0: "n"}, "y": {0: "n", 1: "m"}})
    statements = """
      const outputs = await model.run([new Float32Array(6), new Float32Array(2)]);
      return [outputs.map((x) => x.shape), model.inputs[0], model.outputs.map((x) => x.axes), model.lengths];"""
    assert with_model(page, folder, target, statements) == [
        [[3, 2], [2, 1]],
        {"name": "x", "dtype": "float32", "shape": [-1, 3], "axes": ["n", None]},
        [[None, None], ["n", "m"]],
        [{"name": "n", "min": 1, "max": 4}, {"name": "m", "min": 1, "max": 2}],
    ]
    for inputs, message in {
        "f(9), f(3)": 'no plan serves "n" = 3, "m" = 1',
        "f(18), f(6)": '"n" must be from 1 to 4, not 6',
        "f(0), f(0)": '"n" must be from 1 to 4, not 0',
        "f(7), f(2)": "a multiple of 3 elements, not 7",
        "{ data: f(6), shape: [3, 2] }, f(3)": "cannot have the shape [3,2]",
        "{ data: f(6), shape: [4, 3] }, f(4)": "must have length 12, not 6",
        "{ data: f(6), shape: [2, 3] }, { data: f(4), shape: [4, 1] }": 'makes "n" 4, but it is already 2',
    }.items():
        statements = f"const f = (n) => new Float32Array(n); await model.run([{inputs}])"
        assert message in rejection(page, folder, target, statements)
    ts.export(lambda x: x, [np.ones((2, 2))], folder, dynamic={"x": (0, 1)})
    assert "give it as { data, shape }" in rejection(page, folder, target, "await model.run([new Float32Array(2)])")


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_cache_is_written_in_place(dtype, target, page, folder, rng):
    def step(cache, place, row):
        cache[place] = row
        return ts.sum(ts.astype(cache[: place + 1], "float32"), axis=0), cache

    cache = np.zeros((64, 6), dtype)
    ts.export(step, [cache, 63, cache[0]], folder, dynamic={"place": True}, state={"cache": 1})
    assert target == "webgpu" or any(launch.get("points") for launch in launches(folder, target))

    def expected(place, row):
        cache[place] = row
        return cache[: place + 1].sum(0, dtype="float32")

    runs = [[place, rng.standard_normal(6).astype(dtype)] for place in (0, 1, 2, 3, 63, 17, 2, 40)]
    (state,), _ = check_runs(page, folder, target, runs, expected)
    assert_close(state, cache, rtol=0, atol=0)
    assert "no plan serves" in rejection(page, folder, target, "await model.run([64, new Float32Array(6)])")


def test_state_of_every_sort(target, page, folder, rng):
    """Among it are results that are not flat, that are one array, that change places and that never change."""

    def step(xp, s, gain):
        grid = xp.roll(s["grid"], 1, 0).T @ W[:, :3] * gain
        new = {"grid": grid, "same": grid, "a": s["b"], "b": s["a"], "kept": s["kept"], "none": s["none"]}
        new |= {"steps": s["steps"] + 1, "z": s["z"] * 1j, "on": ~s["on"], "fixed": xp.ones(2)}
        return {"next": new, "old": s["same"] + s["kept"], "grid": grid}

    state = {name: rng.standard_normal((3, 3), np.float32) for name in ("grid", "same", "a", "b", "kept")}
    state |= {"none": np.ones(0), "steps": 5, "z": np.complex64([1, 2j]), "on": np.True_, "fixed": np.zeros(2)}
    ts.export(lambda s, gain: step(ts, s, gain), [state, 1.0], folder, state={"s": "next"})

    def expected(gain):
        result = step(np, state, gain)
        state.update(result["next"])
        return result["old"], result["grid"]

    last, _ = check_runs(page, folder, target, [[0.5], [2.0], [-1.0]], expected)
    for pair in zip(last, state.values(), strict=True):
        assert_close(*pair)


def test_state_is_shared_by_all_lengths(target, page, folder, rng):
    def step(total, x):
        return total + ts.sum(x @ W, axis=0)

    ts.export(step, [np.ones(5), np.ones((8, 3))], folder, dynamic={"x": 0}, state={"total": 0})
    runs = [[rng.standard_normal((n, 3), np.float32)] for n in (5, 1, 1, 8, 1, 2)]
    (total,), _ = check_runs(page, folder, target, runs, lambda x: ())
    assert_close(total, 1 + sum((x @ W).sum(0) for (x,) in runs))


def test_resetting_and_reading_keep_their_order(target, page, folder):
    ts.export(lambda a, b: (a * 2, b + 1), [np.int16([1, 2]), np.zeros(1)], folder, state={0: 0, 1: 1})
    statements = """
      const calls = [model.run(), model.readState(), model.reset([Int16Array.of(5, 6), null]), model.run()];
      calls.push(model.readState(), model.reset(), model.readState());
      return (await Promise.all(calls)).filter((x) => x?.length).map((x) => x.flatMap(({ data }) => [...data]));"""
    assert with_model(page, folder, target, statements) == [[2, 4, 1], [10, 12, 1], [1, 2, 0]]
    assert "must have length 2, not 3" in rejection(
        page, folder, target, "await model.reset([new Int16Array(3), null])"
    )
    assert "2 values: [a, b]" in rejection(page, folder, target, "await model.reset([])")


def test_float16_state_rounds_as_numpy_does(target, page, folder, rng):
    edges = [0, 2.0**-25, 1.5 * 2**-24, 2.0**-14, 1 + 2.0**-11, 1 + 3 * 2.0**-11, 2047.9, 65519, 65520, 1e9]
    x = np.float32([*edges, *(rng.standard_normal(200) * 10.0 ** rng.uniform(-8, 5, 200))])
    ts.export(lambda x: x, [np.zeros(x.size, "float16")], folder, state={"x": 0})
    statements = f"await model.reset([Float32Array.from({x.tolist()})]); return [...(await model.readState())[0].data];"
    with np.errstate(over="ignore"):
        assert with_model(page, folder, target, statements) == x.astype("float16").tolist()


def test_patches_and_several_outputs_need_no_state(target, page, folder, rng):
    def fn(xp, x, v, i):
        y = x * 2
        y[0] = v
        y[3] = v + 1
        y[i, 1:6] += v[:5]
        return y, xp.sin(v), xp.cos(v)

    x, v = rng.standard_normal((130, 131), np.float32), rng.standard_normal(131, np.float32)
    ts.export(lambda *given: fn(ts, *given), [x, v, np.int32(0)], folder)
    assert any(len(launch["writes"]) > 1 for launch in launches(folder, target))
    assert target == "webgpu" or any(launch.get("points") for launch in launches(folder, target))
    check_runs(page, folder, target, [[x, v, 129], [-x, v, 3]], lambda *given: fn(np, *given))


def test_a_scan_over_any_length_reads_nothing_back(target, page, folder, rng):
    def cell(xp, h, x):
        h = xp.tanh(h @ W[:, :3] + x)
        return h, h * 2

    def expected(xs):
        h, ys = np.zeros(3), []
        for x in xs:
            h, y = cell(np, h, x)
            ys.append(y)
        return h, np.stack(ys)

    def fn(xs):
        return ts.scan(lambda h, x: cell(ts, h, x), ts.zeros(3), xs)

    ts.export(fn, [np.ones((1100, 3))], folder, dynamic={"xs": 0})
    runs = [[rng.standard_normal((n, 3), np.float32)] for n in (5, 1, 2, 1100, 6)]  # one fills a page of uniforms
    assert check_runs(page, folder, target, runs, expected)[1] == {"kinds": [], "count": 0}


def test_loops_that_the_data_decides_count_their_read_backs(target, page, folder):
    def collatz(n):
        def step(pair):
            return ts.cond(pair[0] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, pair[0]), pair[1] + 1

        return ts.while_loop(lambda pair: pair[0] != 1, step, (n, 0))[1]

    ts.export(collatz, [np.int32(3)], folder)
    steps = {6: 8, 1: 0, 7: 16}  # OEIS A006577
    _, read_backs = check_runs(page, folder, target, [[n] for n in steps], steps.get)
    assert read_backs == {"kinds": ["condition", "count", "count"], "count": 3 * sum(steps.values()) + len(steps)}


def test_nested_loops_over_state(target, page, folder):
    def fn(pair, n):
        def outer(i, pair):
            return ts.fori_loop(0, 3, lambda j, p: (p[1], ts.roll(p[0], 1) + i * j), pair)

        return ts.fori_loop(0, n, outer, pair)

    a, b = np.arange(7), np.arange(7) * 10
    ts.export(fn, [(a, b), np.int32(2)], folder, state={"pair": "output"})
    counts = [3, 0, -2, 1, 2]
    for i, j in ((i, j) for n in counts for i in range(n) for j in range(3)):
        a, b = b, np.roll(a, 1) + i * j
    state, read_backs = check_runs(page, folder, target, [[n] for n in counts], lambda n: ())
    assert_close(state, [a, b])
    assert read_backs == {"kinds": ["count"], "count": len(counts)}


@pytest.mark.parametrize("is_counted", [False, True])
def test_an_endless_loop_lets_the_page_dispose_of_it(is_counted, target, page, folder):
    def fn(x, n):
        if is_counted:
            return ts.fori_loop(0, n, lambda i, x: x + 1, x)
        return ts.while_loop(lambda x: n > 0, lambda x: x + 1, x)

    ts.export(fn, [np.ones(2), np.int32(0)], folder)
    statements = "setTimeout(() => model.dispose(), 100); await model.run([new Float32Array(2), 2 ** 31 - 1])"
    assert "disposed" in rejection(page, folder, target, statements)


def test_a_submission_keeps_within_the_watchdogs_share(target, tab, folder):
    ts.export(lambda x: ts.fori_loop(0, 9, lambda i, x: x + i, x), [np.zeros(2)], folder)
    file = folder / f"{target}.json"
    plans = json.loads(file.read_text())
    file.write_text(json.dumps(plans | {"launches": [x | {"share": 0.4} for x in plans["launches"]]}))
    statements = """
      const sizes = [0];
      const hook = ({ prototype }, name, note) => {
        const original = prototype[name];
        prototype[name] = function (...args) { note(); return original.apply(this, args); };
      };
      hook(GPUComputePassEncoder, "dispatchWorkgroups", () => sizes[0]++);
      hook(WebGL2RenderingContext, "drawArrays", () => sizes[0]++);
      hook(GPUQueue, "submit", () => sizes.unshift(0));
      hook(WebGL2RenderingContext, "fenceSync", () => sizes.unshift(0));
      const [{ data }] = await model.run([new Float32Array(2)]);
      return [Math.max(...sizes), data[0]];"""
    assert with_model(tab, folder, target, statements) == [2, sum(range(9))]


def test_the_exported_page_shows_state_lengths_and_read_backs(target, tab, folder):
    def fn(total, x):
        return ts.while_loop(lambda t: t < 10, lambda t: t + ts.sum(x), total) + 1, x * 2

    ts.export(fn, [1.0, np.ones(3)], folder, dynamic={"x": {0: "<i>n</i>"}}, state={"total": 0})
    tab.add_init_script(f"window.driver = '{target}'")
    target = backend_of(tab, target)
    tab.goto(f"/{folder.name}/?backend={target}")
    tab.wait_for_selector("[data-state=agrees], [data-state=differs], [data-state=failed]")
    assert tab.inner_text("#status") == f"On {target}, the result agrees with Python."
    assert '"<i>n</i>" may be from 1 to 4. Each run waited for 4 read-backs' in tab.inner_text("#notes")
    assert "state\ttotal" in tab.inner_text("#tensors")


def test_the_scripts_on_the_page_on_export(target, page, folder, monkeypatch):
    """Each follows the export that it uses. The first loads the model itself."""
    given = f"""
      const backend = "{backend_of(page, target)}";
      const pixels = new Float32Array(480 * 640).map((_, n) => n), row = new Float32Array(64).fill(1);
    """
    checks = {
        "[data[0], shape]": [1280, [479, 640]],
        "model.lengths": [{"name": "n", "min": 1, "max": 128}],
        "[scores.data[7], data[7 * 64], shape]": [64, 1, [4096, 64]],
    }
    names, blocks = {}, zip(examples("export.md"), examples("export.md", "js"), checks.items(), strict=True)
    for number, (python, script, (result, wanted)) in enumerate(blocks):
        (place := folder / str(number)).mkdir(parents=True)
        monkeypatch.chdir(place)
        exec(python, names)
        script = script.replace('import { load } from "./model.js";', "").replace("load()", "load({ backend })")
        opening = f'const {{ load }} = await import("/{folder.name}/{number}/site/model.js");'
        opening += "const model = await load({ backend });" if number else ""
        assert page.evaluate(f"async () => {{ {given} {opening} {script} return {result}; }}") == wanted
