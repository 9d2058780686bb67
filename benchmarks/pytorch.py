"""PyTorch's modules through `ts.from_torch` and `torch.compile`, on hardware WebGPU."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import twinshade as ts

from .architectures import ARCHITECTURES, VOCABULARY, Architecture
from .measuring import Row, check, chosen, cuda_torch, each, median_ms, need, queued_ms, torch_ms, use
from .workloads import NAMES, Workload, architectures, workload

Run = Callable[[], np.ndarray]


def imported(module: Any, x: np.ndarray) -> Run:
    model = ts.from_torch(module, x)
    first = model.outputs[0].name
    return lambda: model.run({model.inputs[0].name: x}, first)[first]


def compiled(module: Any, x: np.ndarray) -> Run:
    """Gradients must be off when it is called."""
    torch = need("torch")
    torch.compiler.reset()
    backend = need("twinshade.importers.pytorch.backend").compile_graph  # a checkout has no entry point
    fast, tensor = torch.compile(module, backend=backend, fullgraph=True), torch.from_numpy(x)
    return lambda: fast(tensor).numpy()


def _beside_onnx(work: Workload) -> Iterator[Row]:
    module, x, onnx = work.module(), work.x, ts.load(work.path)
    with need("torch").no_grad():
        runs = {"from_torch": imported(module, x), "torch.compile": compiled(module, x)}
        wanted = module(need("torch").from_numpy(x))
        for run in runs.values():
            check(run(), wanted, work.name, 1e-3)
        times = {door: median_ms(run, 101, seconds=1) for door, run in runs.items()}
    theirs = median_ms(partial(onnx.run, {"x": x}), 101, seconds=1)
    for door, ours in times.items():
        yield Row(f"{work.marked_name}, {door}", ours, "ours, from ONNX", theirs, 1 / 1.1)
    if work.architecture.title in NAMES and len(x) == 1:
        yield Row(
            f"{work.name}, compiled call", times["torch.compile"], "from_torch, + 0.2 ms", times["from_torch"] + 0.2, 1
        )


def small_models() -> Iterator[Row]:
    with use("webgpu", hardware=True):
        yield from each(_beside_onnx, {f"{name} {n}": workload(name, n) for n in (1, 32) for name in NAMES})


def many_architectures(*names: str) -> Iterator[Row]:
    """Dynamo does not trace an LSTM, so that model has only one door."""
    traced = {name: kind for name, kind in ARCHITECTURES.items() if name != "lstm"}
    with use("webgpu", hardware=True):
        yield from each(_beside_onnx, architectures(chosen(traced, names)))


def _transformer(width: int = 512, layers: int = 6) -> Any:
    """A classifier of sequences."""
    nn = need("torch").nn
    blocks = [nn.TransformerEncoderLayer(width, 8, 4 * width, 0.0, "gelu", batch_first=True) for _ in range(layers)]

    class Mean(nn.Module):
        def forward(self, x: Any) -> Any:
            return x.mean(1)

    return nn.Sequential(nn.Embedding(VOCABULARY, width), *blocks, Mean(), nn.Linear(width, 10))


TRAINED = {
    "resnet": Architecture("ResNet-18", lambda: need("torchvision").models.resnet18(), (32, 3, 224, 224), False),
    "transformer": Architecture("6-layer transformer of 512", _transformer, (32, 128), True),
}


def _training_step(kind: Architecture) -> Iterator[Row]:
    """With AdamW, and with the batch and all else on the device."""
    torch, rate = cuda_torch(), 1e-4
    torch.manual_seed(0)
    module, batch = kind.build().train(), (kind.example(), np.arange(kind.shape[0]) % 10)
    peer, tensors = copy.deepcopy(module).cuda(), [torch.from_numpy(x).cuda() for x in batch]
    their_optimizer = torch.optim.AdamW(peer.parameters(), rate)

    def their_step() -> Any:
        their_optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(peer(tensors[0]), tensors[1])
        loss.backward()
        their_optimizer.step()
        return loss.detach()

    model, optimizer = ts.from_torch(module, batch[0]), ts.optim.AdamW(rate)

    def loss_of(params: Any, buffers: Any, x: ts.Array, labels: ts.Array) -> Any:
        logits, buffers = model.apply(params | buffers, x, return_buffers=True)
        return ts.nn.cross_entropy(logits, labels), buffers

    @ts.jit(donate=("params", "state", "buffers"))
    def step(params: Any, state: Any, buffers: Any, x: ts.Array, labels: ts.Array) -> Any:
        (loss, buffers), gradients = ts.value_and_grad(loss_of, has_aux=True)(params, buffers, x, labels)
        return *optimizer.update(params, gradients, state), buffers, loss

    carried, arrays = [model.parameters, optimizer.init(model.parameters), model.buffers], list(map(ts.asarray, batch))

    def our_step() -> ts.Array:
        *carried[:], loss = step(*carried, *arrays)
        return loss

    check([float(our_step()) for _ in range(3)], [float(their_step()) for _ in range(3)], kind.title, 1e-2)
    ours = queued_ms(our_step, lambda loss: ts.compute(loss, wait=True), 10)
    work = f"training step of {kind.title}, batch {kind.shape[0]}"
    yield Row(work, ours, "PyTorch, eager", torch_ms(their_step, calls=10), 0.8)


def training(*names: str) -> Iterator[Row]:
    with use("webgpu", hardware=True):
        yield from each(_training_step, chosen(TRAINED, names))
