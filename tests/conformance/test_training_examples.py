"""The training examples on each backend, and optimisers and losses against PyTorch."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, assert_close

import twinshade as ts


def run_example(name, backend, output):
    command = [sys.executable, f"examples/{name}.py", "--output", output]
    environment = os.environ | {"TWINSHADE_BACKEND": backend}
    return subprocess.run(command, env=environment, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def test_digits(backend, tmp_path):
    pytest.importorskip("sklearn")
    pytest.importorskip("matplotlib")
    assert float(re.search(r"held-out images: (.*)%", run_example("digits", backend, tmp_path))[1]) >= 97
    assert (tmp_path / "loss.png").exists()


def test_align(backend, tmp_path):
    assert float(re.search(r"corner: (.*) pixels", run_example("align", backend, tmp_path / "both.png"))[1]) < 0.5


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9}),
        ("SGD", {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
        ("Adam", {"weight_decay": 0.1}),
        ("AdamW", {"betas": (0.8, 0.9), "eps": 1e-3}),
    ],
)
def test_thirty_steps_follow_pytorch(name, options, backend, rng):
    torch = pytest.importorskip("torch")
    x, labels, w = rng.normal(size=(9, 5)), rng.integers(0, 3, 9), rng.normal(size=(5, 3))
    settings = {"label_smoothing": 0.1, "ignore_index": 1}
    theirs = torch.tensor(w, requires_grad=True)
    their_optimizer = getattr(torch.optim, name)([theirs], 0.05, **options)
    optimizer = getattr(ts.optim, name)(0.05, **options)
    slope = ts.grad(lambda w: ts.nn.cross_entropy(x @ w, labels, **settings))
    state, step = optimizer.init(w), ts.jit(lambda w, state: optimizer.update(w, slope(w), state))
    for _ in range(30):
        their_optimizer.zero_grad()
        torch.nn.functional.cross_entropy(torch.tensor(x) @ theirs, torch.tensor(labels), **settings).backward()
        their_optimizer.step()
        w, state = step(w, state)
    assert_close(w, np.array(theirs.tolist()))
