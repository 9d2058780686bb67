"""Libraries written for the Array API run on our arrays unchanged."""

import os
import subprocess
import sys

import einops
import numpy as np
import pytest
from einops import array_api
from pages import run_page
from support import assert_close

import twinshade as ts

EINOPS = {
    "rearrange": lambda lib, x: lib.rearrange(x, "b (h p) w -> w b h p", p=2),
    "rearrange a list": lambda lib, x: lib.rearrange([x, x * 2], "n b h w -> b (n h) w"),
    "reduce": lambda lib, x: lib.reduce(x, "b (h 2) w -> h b", "max") + lib.reduce(x, "b h w -> 1 b", "mean"),
    "repeat": lambda lib, x: lib.repeat(x, "b h w -> b (h 2) w c", c=3),
    "pack": lambda lib, x: lib.unpack(*lib.pack([x, x[:, 0]], "b *"), "b *")[1],
}

SCIPY = """
import numpy as np, twinshade as ts
from scipy import cluster, fft, integrate, special, stats

x = np.random.default_rng(0).uniform(0.5, 2, (3, 8)).astype(np.float32)
calls = [
    lambda x: special.logsumexp(x, axis=1),
    lambda x: special.softmax(x, axis=0),
    lambda x: stats.zscore(x, axis=1),
    lambda x: stats.skew(x, axis=1),
    lambda x: stats.gmean(x, axis=1),
    lambda x: stats.variation(x, axis=1),
    lambda x: integrate.trapezoid(x),
    lambda x: integrate.cumulative_trapezoid(x),
    lambda x: cluster.vq.whiten(x),
    lambda x: fft.irfft(fft.rfft(x) ** 2),
]
for number, call in enumerate(calls):
    got = call(ts.asarray(x))
    assert type(got) is ts.Array, number
    np.testing.assert_allclose(np.asarray(got), call(x), rtol=1e-4, atol=1e-5, err_msg=str(number))
"""


@pytest.mark.parametrize("name", EINOPS)
def test_einops(backend, name, rng):
    x = rng.normal(size=(3, 4, 5)).astype(np.float32)
    got = EINOPS[name](array_api, ts.asarray(x))
    assert type(got) is ts.Array
    assert_close(got, EINOPS[name](einops, x))


def test_scipy(backend):
    """In a process of its own, because SciPy reads its switch once, on import."""
    settings = {"SCIPY_ARRAY_API": "1", "TWINSHADE_BACKEND": backend}
    done = subprocess.run([sys.executable, "-c", SCIPY], env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_example_of_changing_the_import(backend):
    assert type(run_page("numpy.md")["x"]) is ts.Array
