"""Every test that takes `backend` runs on each one. A backend that cannot open fails; it never skips."""

import dataclasses
import os

import numpy as np
import pytest

import twinshade as ts
from twinshade.runtime.choice import current_choice

pytest.register_assert_rewrite("support", "case_check", "matrices", "wide_numbers")
from support import BACKENDS, offered, pretending, sample_seed  # noqa: E402


@pytest.fixture(params=BACKENDS)
def backend(request):
    with ts.use_backend(request.param):
        yield request.param


@pytest.fixture(params=["webgpu", "webgl"])
def gpu(request):
    with ts.use_backend(request.param):
        yield request.param


@pytest.fixture(params=["webgl", "webgpu in pairs", "webgpu natively", "cpu"])
def way(request):
    """Each way in which 64-bit numbers are computed."""
    name, _, manner = request.param.partition(" ")
    with ts.use_backend(name):
        if not manner:
            yield request.param
            return
        own = dataclasses.asdict(current_choice().runtime().device.target.capabilities)
        with pretending(name, **own | {"wide": manner == "natively" and offered("wide")}):
            yield request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True, scope="session")
def private_disk_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TWINSHADE_CACHE", str(tmp_path_factory.mktemp("plans")))
        yield


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore::twinshade.SoftwareDeviceWarning")
    config.addinivalue_line("filterwarnings", "error::twinshade.LostWriteWarning")
    os.environ["TWINSHADE_SEED"] = sample_seed()  # xdist's workers inherit it, and so collect the same tests


def pytest_terminal_summary(terminalreporter):
    if share := os.environ.get("TWINSHADE_SAMPLE"):
        terminalreporter.write_line(f"To repeat this sample: TWINSHADE_SAMPLE={share} TWINSHADE_SEED={sample_seed()}")


@pytest.fixture
def panels(monkeypatch):
    """Factorize by panels from 33 rows on, as is otherwise done only where there is much work."""
    monkeypatch.setattr("twinshade.linalg.blocks.LEAST_WORK", 0)
