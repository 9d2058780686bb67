"""Single kernels with their data on the device, on hardware WebGPU, beside PyTorch with CUDA."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import twinshade as ts

from .measuring import Row, check, cuda_torch, device_ms, median_ms, need, normal, our_ms, queued_ms, torch_ms, use
from .workloads import export

SIDE = 8192  # a square of float32 is 256 MB


def _chain(a: Any, b: Any) -> Any:
    for _ in range(8):
        a = a @ b
    return a


def matmul() -> Iterator[Row]:
    torch = cuda_torch()
    rates = {}
    with use("webgpu", hardware=True):
        for n in (4096, 4001):
            pair = normal(n, n), normal(n, n)[::-1] / np.float32(n**0.5)
            ours, theirs = [ts.asarray(x) for x in pair], [torch.tensor(x).cuda() for x in pair]
            check(_chain(*ours), _chain(*theirs), "matmul")
            rates[n] = our_ms(_chain, *ours, calls=2) / 8
            yield Row(
                f"matmul {n}³", rates[n], "cuBLAS", torch_ms(_chain, *theirs, calls=2) / 8, 0.85 if n == 4096 else None
            )
    yield Row("matmul 4001³", rates[4001], "our rate at 4096³", rates[4096] * (4001 / 4096) ** 3, 0.7)


def half_matmul() -> Iterator[Row]:
    """The same chain as a model, since precision is an option of `ts.load`."""
    torch, n = need("torch"), 4096
    layer = torch.nn.Linear(n, n, bias=False)
    layer.weight.data = torch.tensor(normal(n, n)[::-1] / np.float32(n**0.5))
    with use("webgpu", hardware=True), TemporaryDirectory() as folder:
        path = export(torch.nn.Sequential(*[layer] * 8), torch.zeros(n, n), Path(folder, "chain.onnx"))
        x = ts.asarray(normal(n, n))
        half, full = (partial(ts.load(path, precision=name), x) for name in ("float16-compute", "float32"))
        error = check(half(), full(), "matmul", 1e-2)
        times = [queued_ms(run, partial(ts.compute, wait=True), 2) / 8 for run in (half, full)]
    yield Row(f"matmul {n}³, float16-compute (error {error:.0e})", times[0], "our float32", times[1], 1.5)


def bandwidth() -> Iterator[Row]:
    torch = cuda_torch()
    functional = torch.nn.functional
    host, vector = normal(SIDE, SIDE), normal(SIDE)
    tensor, weight = torch.tensor(host).cuda(), torch.tensor(vector).cuda()
    with use("webgpu", hardware=True):
        x, scale = ts.asarray(host), ts.asarray(vector)
        work: list[tuple[str, Any, Any, float]] = [
            ("pad", lambda x: ts.pad(x, 1), lambda t: functional.pad(t, (1, 1, 1, 1)), 0.75),
            ("softmax, last axis", ts.nn.softmax, lambda t: t.softmax(-1), 0.8),
            ("softmax, first axis", lambda x: ts.nn.softmax(x, axis=0), lambda t: t.softmax(0), 0.8),
            (
                "layer norm",
                lambda x: ts.nn.layer_norm(x, scale, scale),
                lambda t: functional.layer_norm(t, (SIDE,), weight, weight),
                0.8,
            ),
            ("transpose", lambda x: x.T, lambda t: t.T.contiguous(), 0.8),
        ]
        for axis, side in enumerate(("first", "last")):
            work.append((f"sum, {side} axis", lambda x, a=axis: ts.sum(x, axis=a), lambda t, a=axis: t.sum(a), 0.8))
            work.append(
                (f"argmax, {side} axis", lambda x, a=axis: ts.argmax(x, axis=a), lambda t, a=axis: t.argmax(a), 0.8)
            )

        def chain(x: ts.Array) -> ts.Array:
            return ts.maximum(ts.tanh(x * 2 + 1) * x - 0.5, 0)

        check(chain(x), (torch.tanh(tensor * 2 + 1) * tensor - 0.5).relu(), "chain")
        yield Row(
            "chain of six maps, 256 MB", our_ms(chain, x), "PyTorch, one map", torch_ms(lambda t: t + 1, tensor), 0.75
        )
        for name, ours, theirs, target in work:
            check(ours(x), theirs(tensor), name)
            peer = torch_ms(theirs, tensor)
            yield Row(f"{name}, 256 MB", our_ms(ours, x), "PyTorch", peer, target)
            if name.startswith(("sum", "argmax")):  # these take less time than Python needs to queue them
                yield Row(f"{name}, 256 MB, device time", device_ms(ours, x), "PyTorch", peer)


def moves() -> Iterator[Row]:
    """Ops that move elements about, beside a plain map over as many bytes."""
    turn = [0.98, -0.17, 60.0, 0.17, 0.98, -40.0, 0.0, 0.0]
    work = {
        "pad": lambda x: ts.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]),
        "transform, nearest": lambda x: ts.image.transform(x, turn),
        "transform, bilinear": lambda x: ts.image.transform(x, turn, "bilinear"),
        "space_to_batch_nd": lambda x: ts.nn.space_to_batch_nd(x, [2, 2], [(1, 1), (1, 1)]),
    }
    with use("webgpu", hardware=True):
        for shape in ((16, 1024, 1024, 4), (21, 1024, 1024, 3)):
            x = ts.asarray(normal(*shape))
            plain = our_ms(lambda x: x + 1, x)
            for name, fn in work.items():
                check(fn(x)[:1, 100:200], _on_cpu(lambda x, fn=fn: fn(x)[:1, 100:200], x[:1]), name, 1e-2)
                yield Row(f"{name}, 256 MB of {shape[-1]} channels", our_ms(fn, x), "our plain map", plain, 0.7)


def _on_cpu(fn: Any, x: ts.Array) -> np.ndarray:
    with ts.use_backend("cpu"):
        return np.asarray(fn(x))


def attention() -> Iterator[Row]:
    torch = cuda_torch()
    host = normal(3, 1, 16, 8192, 64)
    ours = partial(ts.nn.attention, causal=True)
    theirs = partial(torch.nn.functional.scaled_dot_product_attention, is_causal=True)
    with use("webgpu", hardware=True):
        arrays, tensors = [ts.asarray(x) for x in host], [torch.tensor(x).cuda() for x in host]
        check(ts.jit(ours)(*arrays), theirs(*tensors), "attention")
        times = our_ms(ours, *arrays, calls=5), torch_ms(theirs, *tensors, calls=5)
    yield Row("causal attention, 16 heads × 8,192 × 64", times[0], "PyTorch, fused", times[1], 0.8)


def small_ops() -> Iterator[Row]:
    """Without jit, so this measures the Python between the user and the device."""
    torch, host = cuda_torch(), normal(32, 32)

    def loop(x: Any, tanh: Any) -> Any:
        y = x
        for _ in range(25):
            y = tanh(y * 0.9 + x) - 0.1
        return y

    tensor = torch.tensor(host).cuda()
    with use("webgpu", hardware=True):
        x = ts.asarray(host)
        check(loop(x, ts.tanh), loop(tensor, torch.tanh), "small ops")
        ours = median_ms(lambda: np.asarray(loop(x, ts.tanh)), runs=51)
    yield Row("100 small ops without jit", ours, "PyTorch", median_ms(lambda: loop(tensor, torch.tanh).cpu(), 51), 0.25)


def training() -> Iterator[Row]:
    """One step of a 784-1024-1024-10 network with Adam at batch 256, with everything on the device."""
    torch, sizes = cuda_torch(), (784, 1024, 1024, 10)
    host = [(normal(a, b) / np.float32(a**0.5), normal(b)) for a, b in itertools.pairwise(sizes)]
    batch = normal(256, 784), np.arange(256) % 10

    def logits(layers: Any, x: Any, relu: Any) -> Any:
        for weights, bias in layers[:-1]:
            x = relu(x @ weights + bias)
        return x @ layers[-1][0] + layers[-1][1]

    layers = [[torch.tensor(part, device="cuda", requires_grad=True) for part in layer] for layer in host]
    peer, tensors = torch.optim.Adam([p for layer in layers for p in layer]), [torch.tensor(x).cuda() for x in batch]

    def their_step() -> Any:
        peer.zero_grad()
        loss = torch.nn.functional.cross_entropy(logits(layers, tensors[0], torch.relu), tensors[1])
        loss.backward()
        peer.step()
        return loss.detach()

    optimizer = ts.optim.Adam()
    loss_of = ts.value_and_grad(lambda layers, x, labels: ts.nn.cross_entropy(logits(layers, x, ts.nn.relu), labels))

    @ts.jit
    def step(layers: Any, state: Any, x: ts.Array, labels: ts.Array) -> Any:
        loss, gradients = loss_of(layers, x, labels)
        return optimizer.update(layers, gradients, state), loss

    with use("webgpu", hardware=True):
        carried, arrays = [host, optimizer.init(host)], [ts.asarray(x) for x in batch]

        def our_step() -> ts.Array:
            carried[:], loss = step(*carried, *arrays)
            return loss

        check([float(our_step()) for _ in range(3)], [float(their_step()) for _ in range(3)], "training", 1e-3)
        ours = queued_ms(our_step, lambda loss: ts.compute(loss, wait=True), 20)
    yield Row("training step with Adam", ours, "PyTorch, eager", torch_ms(their_step, calls=20), 1 / 1.5)
