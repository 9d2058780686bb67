"""Factorizations past the sizes at which panels and bisection begin. Conformance has more sizes, on every backend."""

import numpy as np
import pytest
from matrices import CHECKS, EDGES, edge_name, exact, positive_definite
from support import assert_close, offered, pretending

import twinshade as ts
import twinshade.numpy as tn


@pytest.fixture(autouse=True)
def on_cpu():
    with ts.use_backend("cpu"):
        yield


@pytest.mark.parametrize(("n", "dtype"), [(35, "float32"), (34, "complex64")])
@pytest.mark.parametrize("name", CHECKS)
def test_two_uneven_panels(panels, rng, name, n, dtype):
    CHECKS[name](rng, n, dtype)


@pytest.mark.parametrize("name", ["elimination", "cholesky"])
def test_one_wide_panel(rng, name):
    CHECKS[name](rng, 35, "float32")


def test_on_hardware_a_small_matrix_is_one_panel(rng):
    with pretending("webgpu"):
        CHECKS["elimination"](rng, 35, "float32")


def test_native_float64_takes_as_many_steps_in_a_launch(rng):
    a, b = (rng.standard_normal((50, n, 2)).view(complex)[..., 0] for n in (50, 7))
    with pretending("webgpu", wide=offered("wide")):
        with ts.profile() as profile:
            np.testing.assert_allclose(np.asarray(tn.linalg.solve(a, b)), np.linalg.solve(a, b), atol=1e-11)
        with pytest.raises(np.linalg.LinAlgError):
            tn.linalg.solve(a * (np.arange(50) != 20), b)
    assert len(profile.launches) <= 1.3 * 50


@pytest.mark.parametrize("edge", EDGES, ids=edge_name)
def test_edges(panels, rng, edge):
    edge[0](rng, *edge[1:])


def launches_made(plan, trips):
    """By a plan whose loops, which are not nested, make so many trips."""
    repeated = (n * (loop.end - loop.first) for n, loop in zip(np.subtract(trips, 1), plan.loops, strict=True))
    return len(plan.launches) + sum(repeated)


@pytest.mark.parametrize(
    ("name", "shapes", "trips", "most"),
    [
        ("solve", [(2048, 2048), (2048, 16)], [64, 64], 1500),
        ("cholesky", [(2048, 2048)], [64], 530),
        ("eigvalsh", [(512, 512)], [255, 8], 1580),
        ("svdvals", [(512, 512)], [256, 16], 1080),
        ("qr", [(512, 512)], [16, 16], 720),
    ],
)
def test_launches_at_full_size(name, shapes, trips, most):
    """On hardware each costs the host about 10 µs, which is what these functions wait for."""
    plan = ts.explain(getattr(ts.linalg, name), *(np.zeros(shape, "float32") for shape in shapes), backend="webgpu")
    assert launches_made(plan, trips) <= most
    assert len({launch.source for launch in plan.launches}) <= 28


@pytest.mark.parametrize(("name", "each_row"), [("inv", 0.9), ("cholesky", 0.3), ("eigvalsh", 3.4), ("svdvals", 2.5)])
def test_launches_that_a_run_makes(panels, rng, name, each_row):
    """A plan does not say how many trips its loops make."""
    a = positive_definite(rng, (96, 96), "float32")
    with ts.use_backend("webgpu"), ts.profile() as profile:
        assert_close(getattr(ts.linalg, name)(a), getattr(np.linalg, name)(exact(a)))
    assert len(profile.launches) <= each_row * 96
