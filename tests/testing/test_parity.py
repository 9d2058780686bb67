"""The harness, and the profiler."""

import json

import numpy as np
import pytest

import twinshade as ts
from twinshade import backends
from twinshade.backends.common import target
from twinshade.backends.webgl import glsl
from twinshade.testing.compare import compare


@pytest.fixture
def faulty_floor(monkeypatch):
    """WebGL's floor becomes its ceiling."""
    monkeypatch.setitem(glsl._RENAMED, "floor", "ceil")
    monkeypatch.setattr(target, "_generate", target._generate.__wrapped__)
    monkeypatch.setenv("TWINSHADE_CACHE", "off")
    ts.clear_caches()
    yield
    ts.clear_caches()


def pipeline(x):
    return ts.sum(ts.floor(ts.pad(x, 1) * 3) + 1, axis=0), ts.argmax(x)


@pytest.mark.parametrize("fn", [pipeline, ts.jit(pipeline)], ids=["eager", "jitted"])
def test_a_planted_fault_is_caught_and_located(fn, faulty_floor):
    x = np.float32([[0, 1, 2], [3, 4.5, 5]])
    report = ts.parity(fn, x)
    assert not report.ok and report.results["webgpu"].ok
    faulty = report.results["webgl"]
    assert (faulty.divergence.op, faulty.divergence.difference.absolute_at) == ("floor", (2, 2))
    assert [difference.ok for difference in faulty.differences] == [False, True]
    assert "largest absolute error 1 at (2,)" in str(report)
    with pytest.raises(AssertionError, match="first diverges at op 2, floor"):
        ts.testing.assert_parity(fn, x)


def test_the_function_runs_once_on_each_backend():
    seen = []

    def fn(x):
        seen.append(ts.current_device().backend)
        return {"y": x + 1}

    with ts.profile() as profile:
        assert ts.parity(fn, np.ones(3)).ok
    assert seen == [launch.backend for launch in profile.launches] == ["webgpu", "webgl", "cpu"]


def test_a_backend_that_cannot_open_fails_unless_left_out(monkeypatch):
    monkeypatch.setenv("TWINSHADE_DEVICE", " ")
    monkeypatch.setattr("twinshade.runtime.choice._resolved", {})
    monkeypatch.setattr(backends.get("webgl"), "list_devices", list)
    report = ts.parity(ts.exp, np.ones(3))
    assert not report.ok and "apt-get install" in str(report)
    assert ts.parity(ts.exp, np.ones(3), backends=["webgpu", "cpu"]).ok


@pytest.mark.parametrize(
    ("got", "want", "ok"),
    [
        (np.float32([np.nan, np.inf]), np.float32([np.nan, np.inf]), True),
        (np.float32([np.nan]), np.float32([1]), False),
        (np.float32([1]), np.float32([np.nan]), False),
        (np.float32([np.inf, 1]), np.float32([np.inf, 2]), False),
        (np.float32([-np.inf]), np.float32([np.inf]), False),
        (np.float32([1000, 0.009]), np.float32([1000, 0]), True),
        (np.float32([1000, 0.011]), np.float32([1000, 0]), False),
        (np.float32(1.0001), np.float32(1), True),
        (np.float32(1.0002), np.float32(1), False),
        (np.int32([2**30 + 1]), np.int32([2**30]), False),
        (np.int32([1]), np.float32([1]), False),
        (np.float32([[1]]), np.float32([1]), False),
    ],
)
def test_the_default_tolerance(got, want, ok):
    assert compare(np.asarray(got), np.asarray(want)).ok == ok


@pytest.mark.parametrize(
    ("got", "want", "atol", "ok"),
    [
        (np.float32([1000, 0.009]), np.float32([1000, 0]), None, False),
        (np.float32([1000, 0.009]), np.float32([1000, 0]), 1e-5, False),
        (np.float32([1000, 0.009]), np.float32([1000, 0]), 1e-2, True),
        (np.float32([1, 1.001e-20]), np.float32([1, 1e-20]), None, False),
        (np.float32([1000.05, 1.00005e-20]), np.float32([1000, 1e-20]), None, True),
        (np.float32([0]), np.float32([1e-39]), None, True),
        (np.float16([1, 0]), np.float16([1, 1e-4]), None, False),
        (np.float16([1, 6e-8]), np.float16([1, 1.2e-7]), None, True),
    ],
)
def test_the_tolerance_element_by_element(got, want, atol, ok):
    assert compare(got, want, atol=atol, elementwise=True).ok == ok


def test_a_fault_in_a_small_element_is_caught_element_by_element(faulty_floor):
    x = np.float32([1e6, 0.5])
    assert ts.parity(ts.floor, x).ok
    with pytest.raises(AssertionError, match="first diverges at op 0, floor"):
        ts.testing.assert_parity(ts.floor, x, elementwise=True)


@pytest.mark.parametrize("options", [{"rtol": "tight"}, {"atol": -1}, {"backends": 3}, {"backends": []}])
def test_bad_options(options):
    with pytest.raises(ts.TwinshadeError, match=r"^parity: "):
        ts.parity(ts.exp, np.ones(3), **options)


def test_a_tolerance_may_be_an_array():
    assert ts.parity(ts.exp, np.ones(3), atol=np.array([1e-5, 1e-4, 1e-3])).ok


def test_a_profile_prints_and_saves_a_trace(backend, tmp_path):
    with ts.profile() as profile:
        np.asarray(ts.sum(ts.exp(np.ones((200, 20))), axis=1))
    (launch,) = profile.launches
    assert launch.ops == ("exp", "sum") and launch.seconds > 0
    assert "exp, sum" in str(profile) and "1 downloads" in str(profile)
    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sorted(event["name"] for event in events) == ["download", "exp, sum", "upload"]
