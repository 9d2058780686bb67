"""Peak device memory, beside what an ONNX file needs: its weights and the largest set of values alive at once."""

import gc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import twinshade as ts

from .measuring import Row, need, use
from .workloads import NAMES, workload

TARGET = 1 / 1.5


def needed_bytes(path: Path, feed: dict[str, Any]) -> int:
    """With the nodes run in the file's order, and each value dropped after its last use. ONNX Runtime gives sizes."""
    onnx, runtime = need("onnx"), need("onnxruntime")
    model = onnx.load(path)
    graph, outputs = model.graph, {info.name for info in model.graph.output}
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor).nbytes for tensor in graph.initializer}
    # An Identity of a weight is only an exporter's second name for it.
    nodes = [node for node in graph.node if node.op_type != "Identity" or node.input[0] not in weights]
    names = [name for node in nodes for name in node.output if name]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in outputs)
    values = runtime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(names, feed)
    sizes = {name: x.size * min(x.itemsize, 4) for name, x in (*feed.items(), *zip(names, values, strict=True))}
    last_use = {name: number for number, node in enumerate(nodes) for name in node.input}
    alive, most = set(feed), 0
    for number, node in enumerate(nodes):
        alive.update(filter(None, node.output))
        most = max(most, sum(sizes[name] for name in alive))
        alive = {name for name in alive if name in outputs or last_use.get(name, 0) > number}
    return int(sum(weights.values()) + most)


def peak_bytes(path: Path, feed: dict[str, Any]) -> int:
    """Over loading and three runs on the current backend, pools included."""
    gc.collect()
    ts.clear_caches()
    before, model = ts.memory().peak_bytes, ts.load(path)
    for _ in range(3):
        model.run(feed)
    return ts.memory().peak_bytes - before


def peak_memory() -> Iterator[Row]:
    for backend in ("webgpu", "webgl"):
        with use(backend):
            batches = (1, 32) if ts.current_device().hardware else (1,)
            for work in (workload(name, batch) for batch in batches for name in NAMES):
                ours, needed = (count(work.path, {"x": work.x}) / 1e6 for count in (peak_bytes, needed_bytes))
                yield Row(f"{work.name}, {backend}", ours, "weights and live values", needed, TARGET, "MB")
