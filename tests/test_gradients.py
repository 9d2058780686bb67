"""Every differentiable case on cpu, and a share of them on each GPU backend. Conformance runs the rest."""

import zlib

import pytest
from gradient_check import CHECKS

import twinshade as ts

SHARES = {"cpu": 1, "webgpu": 6, "webgl": 6}  # one case in so many
RUNS = [
    pytest.param(*check.values, name, id=f"{check.id}-{name}")
    for check in CHECKS
    for name, share in SHARES.items()
    if zlib.crc32(f"{check.id} {name}".encode()) % share == 0
]


@pytest.mark.parametrize(("check", "name"), RUNS)
def test_gradient(check, name):
    with ts.use_backend(name):
        check.first_order()
