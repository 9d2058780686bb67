"""Exports in headless Chromium, whose shader compilers are stricter than moderngl's and wgpu's."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from browsing import BROWSER_BACKENDS, PLANS, rejection, run_export
from chains import random_chain, run_chain
from support import ROOT, assert_close, sample, skip_if_unavailable

import twinshade as ts
from benchmarks.published import manifest, model_folder, portrait
from twinshade.lang import Map, select
from twinshade.testing.cases import families, family_cases

on_both = pytest.mark.parametrize("target", BROWSER_BACKENDS)
slow = pytest.mark.skipif(not sample([True], least=0), reason="too slow on software drivers for a sampled run")
CASES = [
    pytest.param(case, id=f"{family}-{case.name}") for family in families() for case in sample(family_cases(family))
]
DATA_DECIDES_SHAPE = ("unique", "nonzero", "mask", "suppression", "bincount", "repeat")


def assert_exported(page, folder, expected, inputs=None, **tolerances):
    for target in PLANS:
        for got, want in zip(run_export(page, folder.name, target, inputs), expected, strict=True):
            assert_close(got, want, **tolerances)


def small(folder):
    return ts.export(lambda pixels: pixels @ np.eye(3, 4), [np.ones((2, 3))], folder)


@pytest.mark.parametrize("case", CASES)
def test_op_cases(case, page, folder):
    try:
        ts.export(case.fn, case.args, folder)
    except ts.TraceError:
        assert any(word in case.name for word in DATA_DECIDES_SHAPE)
        pytest.skip("its shapes depend on the data")
    assert_exported(page, folder, case.expected())


@pytest.mark.parametrize("seed", sample(range(30)))
def test_random_chains(seed, page, folder):
    steps, values = random_chain(seed)
    ts.export(partial(run_chain, steps, [-1]), values[:2], folder)
    assert_exported(page, folder, values[-1:])


def test_the_schedules_of_composite_forms(page, folder, rng):
    def fn(x, places, q, k):
        attend = partial(ts.nn.attention, causal=True, offset=places[0] + 1100, window=700)
        sorts = ts.argsort(x), ts.argsort(x.reshape(-1, 100))
        return *sorts, ts.cumsum(places), ts.bincount(places, length=9), attend(q, k, k), attend(q[:1], k, k)

    x, places = rng.standard_normal(5000, np.float32), rng.integers(0, 9, 5000, np.int32)
    q, k = rng.standard_normal((40, 8), np.float32), rng.standard_normal((1200, 8), np.float32)
    behind = np.arange(40)[:, None] + places[0] + 1100 - np.arange(1200)
    powers = np.exp(q @ k.T / 8**0.5) * ((behind >= 0) & (behind < 700))
    mixed = powers / powers.sum(1, keepdims=True) @ k
    schedules = " ".join(launch.schedule for launch in ts.explain(fn, x, places, q, k, backend="webgpu").launches)
    assert all(name in schedules for name in ("radix", "bitonic", "scan", "atomic", "streamed 64", "streamed rows"))
    ts.export(fn, [x, places, q, k], folder)
    sorts = np.argsort(x, stable=True), np.argsort(x.reshape(-1, 100), stable=True)
    assert_exported(page, folder, [*sorts, places.cumsum(), np.bincount(places), mixed, mixed[:1]])


INTEGERS = np.int32([-(2**31), -5, 0, 3, 2**31 - 1])
FLOATS = np.float32([-2, 0, 0.5, 3e38])
# What a browser's compiler works out for itself, and may refuse: literals at their limits, and `<` before `>`.
EDGES = {
    "shifts": (INTEGERS, lambda x, i, pick: (x << 31) ^ (x >> 31) ^ (1 << i) ^ (-(2**31) >> i)),
    "division": (INTEGERS, lambda x, i, pick: x // 0 + x % 0 + x // -1 + x % -(2**31)),
    "least integer": (INTEGERS, lambda x, i, pick: (x * -(2**31) + -(2**31)) ^ (x + (2**31 - 1))),
    "unsigned": (INTEGERS.view(np.uint32), lambda x, i, pick: pick(x > 3, x * (2**32 - 1), x - 2**31) >> 1),
    "floats": (FLOATS, lambda x, i, pick: pick(x > 0, x * 1e-30 * 1e30, pick(x < 0, -np.inf, np.nan))),
    "largest float": (FLOATS, lambda x, i, pick: pick(x < 3.4028235e38, x / 0.5, 1e-45)),
    "comparisons": (INTEGERS, lambda x, i, pick: pick(x == 0, ~(x < 5), x < 3)),
    "comparisons by lane": (INTEGERS, lambda x, i, pick: pick(i % 4 == 0, x < 3, ~(x < 0))),
}


@pytest.mark.parametrize("name", sample(EDGES))
def test_what_a_strict_compiler_may_refuse(name, page, folder):
    x, formula = EDGES[name]
    edge = ts.op(lambda x: Map(x.shape, bool if "comparisons" in name else x.dtype, lambda i: formula(x[i], i, select)))
    ts.export(edge, [x], folder)
    with np.errstate(all="ignore"):
        expected = formula(x, np.arange(x.size, dtype=np.int32), np.where)
    assert_exported(page, folder, [expected])


def test_functions_of_what_is_not_finite(page, folder):
    names = ["exp", "exp2", "expm1", "log", "log2", "log1p", "sqrt", "sin", "cos", "tanh", "sinh", "cosh"]
    names += ["asin", "atan", "floor", "round", "sign"]
    x = np.float32([np.nan, np.inf, -np.inf, 0, -1, 2])
    ts.export(lambda x: ts.stack([getattr(ts, name)(x) for name in names]), [x], folder)
    with np.errstate(all="ignore"):
        assert_exported(page, folder, [np.stack([getattr(np, name)(x) for name in names])])


def test_a_users_op_with_other_inputs_than_the_example(page, folder, rng):
    @ts.op
    def smear(x, weight):
        return Map(x.shape, x.dtype, lambda i, j: x[i, j] + weight * x[i, j + 1])

    ts.export(lambda x, weight: smear(x, weight), [np.zeros((5, 7)), 0.0], folder)
    x = rng.standard_normal((5, 7))
    assert_exported(page, folder, [x + 0.25 * np.pad(x, [(0, 0), (0, 1)], "edge")[:, 1:]], [x, 0.25])


def test_every_dtype_crosses_as_input_weight_scalar_and_output(page, folder, rng):
    names = ("bool", "int8", "int16", "int32", "uint8", "uint16", "uint32", "float16", "float32", "complex64")
    arrays = [rng.integers(-99, 99, (3, 5)).astype(name) for name in names]
    scalars = [x[1, 1] for x in arrays]

    def mix(arrays_in, scalars_in):
        picked = [ts.where(arrays_in[0], weight, y) for weight, y in zip(arrays, scalars_in, strict=True)]
        return [*arrays_in, *scalars_in, *picked, arrays[3], 7, arrays_in[1][:0]]

    ts.export(mix, [arrays, scalars], folder)
    picked = [np.where(arrays[0], weight, y) for weight, y in zip(arrays, scalars, strict=True)]
    assert_exported(page, folder, [*arrays, *scalars, *picked, arrays[3], 7, arrays[1][:0]])


@slow
def test_arrays_past_one_binding_and_the_least_texture(page, folder):
    def ends(x):
        table = ts.asarray(np.arange(2**25 + 8, dtype=np.int32))
        return table[x]

    places = np.array([0, 2**24 + 1, 2**25 - 1, 2**25 + 7])
    ts.export(ends, [places], folder)
    assert_exported(page, folder, [places])


@pytest.mark.parametrize("name", ["facemesh", pytest.param("movenet-lightning", marks=slow)])
def test_tfjs_models(name, page, folder):
    with skip_if_unavailable():
        model, pixels = ts.load(model_folder(name)), portrait(manifest()["models"][name]["inputs"][0])
    ts.export(model, [pixels], folder)
    assert_exported(page, folder, model.run({model.inputs[0].name: pixels}).values(), atol=2e-4)


@slow
def test_minilm(page, folder, rng):
    hub = pytest.importorskip("huggingface_hub")
    try:
        model = ts.load(hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    except OSError as error:
        pytest.skip(f"cannot download MiniLM: {error}")
    ones = np.ones((1, 12), np.int64)
    ts.export(model, [ones, ones, ones], folder)
    feed = {"input_ids": rng.integers(1000, 30000, (1, 12)), "attention_mask": ones, "token_type_ids": 0 * ones}
    assert_exported(page, folder, model.run(feed).values(), list(feed.values()))


@pytest.mark.parametrize("target", PLANS)
def test_the_first_version_of_the_format_still_opens(target, page, site, folder):
    shutil.copytree(ROOT / "tests" / "released" / "export", site / "v1", dirs_exist_ok=True)
    x = np.arange(15).reshape(3, 5) - 4.0
    scaled, largest = run_export(page, "v1", target, [x, 0.5], module=small(folder).name)
    assert_close(scaled, np.pad(x @ np.arange(15).reshape(5, 3), 1) * 0.5)
    assert_close(largest, x.argmax(1))


@on_both
def test_runs_may_overlap_and_loading_reports_progress(target, page, folder):
    script = """async ([folder, backend]) => {
      const last = {};
      const { load } = await import(`/${folder}/model.js`);
      const model = await load({ backend, onProgress: ({ stage, done, total }) => { last[stage] = done / total; } });
      const x = new Float32Array(7).subarray(1);
      const runs = await Promise.all([1, 2, 3].map((value) => model.run([x.fill(value)])));
      model.dispose();
      return [last, runs.map(([output]) => output.data[0])];
    }"""
    assert page.evaluate(script, [small(folder).name, target]) == [{"download": 1, "compile": 1}, [1, 2, 3]]


@on_both
def test_wrong_calls(target, page, folder):
    small(folder)
    for statements, message in {
        "await model.run([new Float32Array(5)])": '"pixels" (float32 [2,3]) must have length 6, not 5',
        "await model.run([new Float64Array(6)])": "Float32Array, not Float64Array",
        "await model.run([[1, 2, 3, 4, 5, 6]])": "Float32Array, not Array",
        "await model.run([null])": "Float32Array, not null",
        "await model.run(new Float32Array(6))": "an array of 1 inputs: [pixels]",
        "model.dispose(); await model.run([new Float32Array(6)])": "disposed",
        "const run = model.run([new Float32Array(6)]); model.dispose(); await run": "disposed",
    }.items():
        assert message in rejection(page, folder, target, statements)


def test_a_number_must_fit_its_integer_input(page, folder):
    ts.export(lambda x, n: x * n, [np.ones(2), np.uint8(3)], folder)
    for number, message in {"255": "did not reject", "256": "cannot hold 256", "2.5": "did not reject"}.items():
        assert message in rejection(page, folder, "webgl", f"await model.run([new Float32Array(2), {number}])")


@pytest.mark.parametrize(("target", "grid"), [("webgpu", [2**20, 1]), ("webgl", [0, 0, -1, 1])])
def test_a_launch_that_the_device_refuses_rejects(target, grid, tab, folder):
    tab.evaluate("delete GPUDevice.prototype.onuncapturederror")  # a browser need not send that event
    file = small(folder) / f"{target}.json"
    edit(file, launches=[launch | {"grid": grid} for launch in json.loads(file.read_text())["launches"]])
    assert rejection(tab, folder, target, "await model.run([new Float32Array(6)])").startswith(f"{target}: ")


@on_both
def test_a_program_that_does_not_compile_rejects_with_the_reason(target, page, folder):
    file = small(folder) / f"{target}.json"
    edit(file, programs=[f"{source}\nmisspelt name" for source in json.loads(file.read_text())["programs"]])
    assert "misspelt" in rejection(page, folder, target)


@on_both
@pytest.mark.parametrize("name", ["export.json", "{}.json", "weights.bin"])
def test_damaged_files(name, target, page, folder):
    file = small(folder) / name.format(target)
    file.write_bytes(file.read_bytes()[:-8])
    assert f"{file.name} is truncated" in rejection(page, folder, target)
    file.unlink()
    assert f"{file.name} is missing" in rejection(page, folder, target)


def test_only_llvmpipe_takes_its_own_plans(page, folder):
    (small(folder) / "llvmpipe.json").unlink()
    assert "llvmpipe.json is missing" in rejection(page, folder, "llvmpipe")
    assert rejection(page, folder, "webgl") == "it did not reject"


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_newer_formats_unknown_backends_and_unmet_limits(page, folder):
    assert 'unknown backend "cuda"' in rejection(page, small(folder), "cuda")
    for target, limit in (("webgpu", "maxBufferSize"), ("webgl", "MAX_TEXTURE_SIZE")):
        edit(folder / f"{target}.json", limits={limit: 2**50})
        assert f"needs {limit} {2**50}" in rejection(page, folder, target)
    edit(folder / "export.json", version=3)
    assert "format version 3" in rejection(page, folder, "webgl")


def test_without_webgpu_the_default_is_webgl(tab, folder):
    tab.evaluate("delete Navigator.prototype.gpu")
    assert "no WebGPU" in rejection(tab, small(folder), "webgpu")
    script = f"async () => (await (await import('/{folder.name}/model.js')).load()).backend"
    assert tab.evaluate(script) == "webgl"
    tab.evaluate("() => { HTMLCanvasElement.prototype.getContext = () => null; }")
    assert "no WebGL2" in rejection(tab, folder, "webgl")


@on_both
def test_a_lost_context(target, tab, folder):
    tab.evaluate("""() => {
      for (const [owner, name] of [[HTMLCanvasElement, "getContext"], [GPUAdapter, "requestDevice"]]) {
        const original = owner.prototype[name];
        owner.prototype[name] = function (...args) { return (window.opened = original.apply(this, args)); };
      }
    }""")
    lose = {"webgpu": "(await opened).destroy()", "webgl": "opened.getExtension('WEBGL_lose_context').loseContext()"}
    assert "was lost" in rejection(
        tab, small(folder), target, f"{lose[target]}; await model.run([new Float32Array(6)])"
    )


@on_both
def test_the_exported_page_shows_agreement_and_keeps_names_as_text(target, tab, folder):
    name = "<b>a</b> & `${b}` */ é"
    ts.export(lambda x: {name: ts.log(x)}, [np.arange(-1.0, 5)], folder)
    tab.goto(f"/{folder.name}/?backend={target}")
    tab.wait_for_selector("[data-state=agrees], [data-state=differs], [data-state=failed]")
    assert tab.inner_text("#status") == f"On {target}, the result agrees with Python."
    assert name in tab.inner_text("#tensors")
    (folder / "example.bin").write_bytes(bytes((folder / "example.bin").stat().st_size))
    tab.reload()
    tab.wait_for_selector("[data-state=differs]")


@slow
def test_the_pose_example(tab, folder):
    with skip_if_unavailable():
        model = ts.load(model_folder("movenet-lightning"))
    shutil.copytree(ROOT / "examples", folder, ignore=shutil.ignore_patterns("model"))
    ts.export(model, [np.zeros((1, 192, 192, 3), np.uint8)], folder / "web" / "model")
    tab.add_init_script("delete Navigator.prototype.gpu")  # WebGL2 on Mesa is far quicker than SwiftShader
    tab.goto(f"/{folder.name}/web/")
    tab.wait_for_selector("[data-state=done], [data-state=failed]")
    assert "nose" in tab.inner_text("#joints")
    tab.set_input_files("#picture", ROOT / "examples" / "CREDITS.md")
    tab.wait_for_selector("[data-state=failed]")
    tab.set_input_files("#picture", ROOT / "docs" / "images" / "life.png")
    tab.wait_for_selector("[data-state=done]")
    assert "nose" not in tab.inner_text("#joints")
