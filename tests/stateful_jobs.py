"""Jobs that keep state. Each gives a function that does some work and checks it, however the last call ended."""

import numpy as np
import pytest
from language_models import recorded, tiny_tokens, tokenizer, write_folder

import twinshade as ts
import twinshade.numpy


def donation(folder):
    @ts.jit(donate="cache", dynamic={"n": True})
    def remember(cache, row, n):
        cache[n] = row
        return cache, cache[: n + 1].sum()

    def work():
        cache = ts.zeros((8, 5)) + 0
        for n in range(4, 8):
            before = cache.copy() if n % 2 else None
            cache, total = remember(cache, np.full(5, n, np.float32), n)
            assert float(total) == 5 * sum(range(4, n + 1))
            assert before is None or float(before.sum()) == 5 * sum(range(4, n))

    return work


def views(folder):
    """Every thread reads one grid, and writes through views of its own copy."""
    host = np.arange(48.0).reshape(6, 8) + 2**40
    shared = twinshade.numpy.asarray(host) + 0

    def work():
        grids = shared.copy(), host.copy()
        for grid in grids:
            inner = grid[1:-1, 1:-1]
            for _ in range(3):
                inner += grid[:-2, 2:]
                float(inner[0, 0])
        assert grids[0].tolist() == grids[1].tolist() and shared.tolist() == host.tolist()

    return work


def chat(folder):
    lm = ts.text.load(write_folder(folder))
    want = tokenizer().decode(recorded("llama")["greedy"]).rstrip("\ufffd")

    def work():
        assert lm.generate(tiny_tokens(), 12) == want

    return work


def compiled_module(folder):
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    module = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.GELU(), torch.nn.Linear(32, 3))
    x, fast = torch.randn(16, 8, requires_grad=True), torch.compile(module, backend="twinshade")
    want = module(x), *torch.autograd.grad(module(x).sum(), x)

    def work():
        with torch.enable_grad():  # an interrupt inside PyTorch may leave it off
            y = fast(x)
            torch.testing.assert_close((y, *torch.autograd.grad(y.sum(), x)), want, atol=1e-5, rtol=1e-4)

    return work


JOBS = {job.__name__: job for job in (donation, views, chat, compiled_module)}
