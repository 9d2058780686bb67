"""`precision="exact"`, against the same function run by PyTorch in float64 and int64."""

import numpy as np
import pytest
from support import sample
from torch_modules import Calling

import twinshade as ts

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
DOUBLE = {"dtype": torch.float64}

FUNCTIONS = {
    "arithmetic": lambda x: (x * 0.1 + 1.7).diff() / 3 + x[..., 1:].abs() ** 0.3 - x[..., 1:].clamp(-0.1, 0.7),
    "choices": lambda x: torch.where(x > 0.1, 0.3, x).masked_fill(x < -1, 0.7) + torch.full_like(x, 0.1),
    "ranges": lambda x: x * torch.arange(0.1, 0.65, 0.1, **DOUBLE) + torch.linspace(0.1, 0.8, 6, **DOUBLE),
    "hashes": lambda x: ((x.argmax(-1) + 2**40) * 6364136223846793005 ^ (x * 1e15).long().sum(-1)) >> 3,
    "order": lambda x: x.sort(-1)[0].cumsum(1) + x.topk(2)[0].sum() + x.median() + x.gather(3, x.argsort(-1)),
    "statistics": lambda x: x.var(1) + x.std(1) + x.mean(1) + x.norm(dim=1) + x.logsumexp(1) + x.prod(1),
    "activations": lambda x: F.gelu(x) + F.silu(x).softmax(1) + F.leaky_relu(x, 0.1) + F.softplus(x).log_softmax(-1),
    "norms": lambda x: F.group_norm(x, 2) * F.layer_norm(x, (6,)) + F.rms_norm(x, (6,)),
    "windows": lambda x: F.avg_pool2d(F.max_pool2d(F.conv2d(x, x[..., :2, :2], padding=1), 2), 2, 1, 1),
    "resizing": lambda x: F.interpolate(x, (7, 9), mode="bilinear") + F.interpolate(x, (7, 9)),
    "attention": lambda x: F.scaled_dot_product_attention(x, x.flip(2), x * 2, is_causal=True),
    "algebra": lambda x: (
        torch.linalg.solve(x[..., :5] + 9 * torch.eye(5), x) + torch.addmm(x[0, 0], x[0, 1, :, :5], x[1, 1], alpha=0.1)
    ),
    "spectra": lambda x: torch.fft.rfft(x * torch.hann_window(6, **DOUBLE)).abs(),
    "parts": lambda x: torch.frexp(x * 1e200)[0] + torch.frexp(x * 1e200)[1] + x.view(torch.int64) % 7,
    "losses": lambda x: F.cross_entropy(x[0, 0], x[1, 1].argmax(1), label_smoothing=0.1) + F.mse_loss(x[0], x[1]),
}


def assert_same(got, want):
    torch.testing.assert_close(got, want, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("name", sample(FUNCTIONS))
def test_function(name, way, rng):
    x = torch.from_numpy(rng.standard_normal((2, 4, 5, 6)))
    got = ts.from_torch(Calling(FUNCTIONS[name]), x, precision="exact")(x)
    assert_same(torch.from_numpy(np.asarray(got)), FUNCTIONS[name](x))


def test_a_large_offset_cancels(way, rng):
    """A driver with native types may regroup, as `docs/wide.md` says, and so never add the offset at all."""
    x = torch.from_numpy(rng.standard_normal((5, 6)))
    found = ts.from_torch(Calling(lambda x: (x * 0.1 + 1.7e9).diff()), x, precision="exact")(x)
    got, regrouped = torch.from_numpy(np.asarray(found)), (x * 0.1).diff()
    regroups = way == "webgpu natively" and torch.allclose(got, regrouped, rtol=1e-12, atol=1e-12)
    assert_same(got, regrouped if regroups else (x * 0.1 + 1.7e9).diff())


def test_training_in_float64(way):
    torch.manual_seed(0)
    torch.compiler.reset()
    module, x = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)).double(), torch.randn(4, 3, **DOUBLE)
    rough = torch.compile(module, backend="twinshade")(x)  # which shares the weights, in 32 bits
    torch.testing.assert_close(rough, module(x), rtol=1e-4, atol=1e-4)
    losses = [
        call(x).square().sum()
        for call in (torch.compile(module, backend="twinshade", options={"precision": "exact"}), module)
    ]
    assert_same(*((loss, torch.autograd.grad(loss, module.parameters())) for loss in losses))
