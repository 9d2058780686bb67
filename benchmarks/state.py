"""Work with state, loops or changing sizes, on hardware WebGPU."""

import gc
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.compiler import compile_graph
from twinshade.transforms.replay import trace_call

from .architectures import from_transformers
from .measuring import Row, check, cuda_torch, median_ms, need, normal, our_ms, queued_ms, use
from .workloads import export, plain_peer, workload


def _once_ms(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3


def _exported(module: Any, x: Any, folder: str, **options: Any) -> Path:
    return export(module, x, Path(folder, "model.onnx"), **options)


def changing_lengths() -> Iterator[Row]:
    """MiniLM after one run at 128 tokens. Each other length is run once."""
    work = workload("MiniLM", 1)
    lengths = np.random.default_rng(0).permutation(np.linspace(5, 127, 24).astype(int))
    with use("webgpu", hardware=True), TemporaryDirectory() as folder:
        axes = {"x": {0: "batch", 1: "tokens"}}
        path = _exported(work.module(), need("torch").tensor(work.x), folder, dynamic_axes=axes, opset_version=17)
        model, peer = ts.load(path), plain_peer(path)
        gc.collect()  # or a pass over PyTorch's objects, which takes half a second, falls to one side or the other
        runs = [lambda x: next(iter(model.run({"x": x}).values())), peer]
        ours, theirs = ([_once_ms(partial(run, work.x[:, :n])) for n in (128, *lengths)][1:] for run in runs)
        check(*(run(work.x[:, :77]) for run in runs), "MiniLM", 1e-3)
        name = "MiniLM at 24 new lengths"
        yield Row(f"{name}, median", statistics.median(ours), "ONNX Runtime WebGPU", statistics.median(theirs), 3)
        yield Row(f"{name}, in all", sum(ours), "a budget", 1500, 1)


def writes() -> Iterator[Row]:
    cupy = need("cupy")

    def rows(a: Any, v: Any, done: Callable[[Any], None]) -> None:
        for i in range(100):
            a[i] = v * i
            done(a)

    @ts.jit(donate=0)
    def put(cache: ts.Array, slot: ts.Array, value: ts.Array) -> ts.Array:
        cache[:, slot] = value
        return cache

    def slot_ms(slots: int) -> float:
        caches, value = [ts.asarray(normal(32, slots, 128))], ts.asarray(normal(32, 128))

        def fill() -> None:
            for slot in range(40):
                caches.append(put(caches.pop(), np.int32(slot), value))
            ts.compute(caches, wait=True)

        return median_ms(fill) / 40

    with use("webgpu", hardware=True):
        ours, theirs = ([xp.asarray(normal(*shape)) for shape in ((8192, 8192), (8192,))] for xp in (ts, cupy))
        times = (
            median_ms(lambda: (rows(*ours, ts.compute), ts.compute(ours, wait=True))),
            median_ms(lambda: (rows(*theirs, id), cupy.cuda.Device().synchronize())),
        )
        check(ours[0], theirs[0].get(), "row writes")
        yield Row("100 row writes in 256 MB, each computed", times[0], "CuPy", times[1], 0.8)
        yield Row("a slot of a donated cache of 4,096", slot_ms(4096), "ours, in a cache of 64", slot_ms(64), 0.8)


def recurrence() -> Iterator[Row]:
    torch = cuda_torch()
    module, x = torch.nn.LSTM(256, 256, 2, bidirectional=True), normal(200, 16, 256)
    with use("webgpu", hardware=True), TemporaryDirectory() as folder, torch.no_grad():
        path, models = _exported(module, torch.tensor(x), folder, output_names=["y"]), []
        ts.compute(ts.ones(1) + 1, wait=True)
        first = _once_ms(lambda: models.append(ts.load(path)) or models[0].run({"x": x}, "y"))
        module.cuda()
        ours, theirs = lambda: models[0].run({"x": x}, "y")["y"], lambda: module(torch.tensor(x).cuda())[0].cpu()
        check(ours(), theirs(), "LSTM")
        name = "two bidirectional LSTM layers of 256, batch 16, 200 steps"
        yield Row(name, median_ms(ours), "PyTorch", median_ms(theirs), 1)
        yield Row("the same, first result", first, "a budget", 2000, 1)


def packed_memory() -> Iterator[Row]:
    """A chain of 4-bit products, as a language model's layers are."""
    onnx, rng, side, count = need("onnx"), np.random.default_rng(0), 4096, 70
    nodes, weights = [], []
    for n in range(count):
        codes, scales = rng.integers(256, size=(side, side // 32, 16), dtype=np.uint8), normal(side * side // 32) / 300
        weights += map(onnx.numpy_helper.from_array, (codes, scales), (f"codes{n}", f"scales{n}"))
        names, sizes = [f"x{n}", f"codes{n}", f"scales{n}"], {"K": side, "N": side, "bits": 4, "block_size": 32}
        nodes.append(onnx.helper.make_node("MatMulNBits", names, [f"x{n + 1}"], domain="com.microsoft", **sizes))
    ends = ([onnx.helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, ["rows", side])] for n in (0, count))
    versions = [onnx.helper.make_opsetid(*pair) for pair in (("", 17), ("com.microsoft", 1))]
    graph = onnx.helper.make_graph(nodes, "packed", *ends, weights)
    with use("webgpu", hardware=True), TemporaryDirectory() as folder:
        onnx.save(
            onnx.helper.make_model(graph, opset_imports=versions, ir_version=9), path := Path(folder, "model.onnx")
        )
        ts.clear_caches()
        before, model, feed = ts.memory().peak_bytes, ts.load(path), {"x0": normal(1, side)}
        wanted = need("onnxruntime").InferenceSession(path).run(None, feed)[0]
        check(model.run(feed)[f"x{count}"], wanted, "MatMulNBits", 1e-3)
        model.run({"x0": normal(128, side)})
        peak, size = (ts.memory().peak_bytes - before) / 1e6, path.stat().st_size / 1e6
        yield Row("a model of MatMulNBits, peak memory", peak, "its file", size, 0.87, "MB")


def forces(p: Any) -> Any:
    d = p[None] - p[:, None]
    return (d * ((d * d).sum(-1, keepdims=True) + 0.01) ** -1.5).sum(1)


def bodies() -> Iterator[Row]:
    jax, points = need("jax"), normal(8192, 3)
    theirs = partial(jax.jit(forces), jax.numpy.asarray(points))
    with use("webgpu", hardware=True):
        check(forces(ts.asarray(points)), theirs(), "N-body")
        their_ms = queued_ms(theirs, lambda result: result.block_until_ready(), 40)
        yield Row("N-body forces, 8,192 points", our_ms(forces, ts.asarray(points)), "jitted JAX", their_ms, 0.5)


def planning() -> Iterator[Row]:
    """From the traced graph to its plan, for the first time in a process if this suite is run alone."""
    module, tokens = from_transformers("BertModel"), need("torch").randint(0, 30000, (1, 128))
    with TemporaryDirectory() as folder:
        graph = trace_call(ts.load(_exported(module, tokens, folder, opset_version=17)), [tokens.numpy()]).graph()[0]
    target = ts.backends.get("webgpu").portable_target()
    gc.collect()
    yield Row("planning a 12-layer transformer", _once_ms(partial(compile_graph, graph, target)), "a budget", 100, 1)
