"""Every test that takes `backend` runs on each one. A backend that cannot open fails; it never skips."""

import numpy as np
import pytest

import twinshade as ts

pytest.register_assert_rewrite("support", "case_check")
from support import BACKENDS  # noqa: E402


@pytest.fixture(params=BACKENDS)
def backend(request):
    with ts.use_backend(request.param):
        yield request.param


@pytest.fixture(params=["webgpu", "webgl"])
def gpu(request):
    with ts.use_backend(request.param):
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
    config.addinivalue_line("filterwarnings", "ignore::twinshade.runtime.choice.SoftwareDeviceWarning")
