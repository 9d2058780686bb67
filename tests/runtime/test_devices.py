"""Choosing backends, and living with both in one process."""

import asyncio
import sys
from functools import cache

import numpy as np
import pytest
from support import assert_close, run_python

import twinshade as ts

NO_VULKAN = {"VK_ICD_FILENAMES": "missing.json", "VK_DRIVER_FILES": "missing.json"}
NO_DRIVERS = NO_VULKAN | {"__EGL_VENDOR_LIBRARY_FILENAMES": "missing.json"}
linux = pytest.mark.skipif(sys.platform != "linux", reason="hides drivers through the Linux loaders' variables")


def test_importing_building_and_explaining_open_nothing():
    run_python("""
        import sys
        y = ts.asarray([1.0]) + 1
        for backend in ("webgpu", "webgl"):
            assert ts.explain(lambda x: x + y, np.ones(3), backend=backend).launches
        assert not {"wgpu", "moderngl", "onnx", "rich"} & set(sys.modules)
    """)


@pytest.mark.parametrize(("text", "name"), [(" WebGL ", "webgl"), ("WEBGPU", "webgpu"), ("Web GPU\n", "webgpu")])
def test_the_variable_ignores_case_and_spaces(text, name, monkeypatch):
    monkeypatch.setenv("TWINSHADE_BACKEND", text)
    assert ts.current_device().backend == name


def test_unknown_names_list_the_known_ones(monkeypatch):
    with pytest.raises(ValueError, match=r"'cuda'; use one of webgpu, webgl, cpu, auto"):
        ts.set_backend("cuda")
    monkeypatch.setenv("TWINSHADE_BACKEND", "metal")
    with pytest.raises(ts.BackendError, match="TWINSHADE_BACKEND: unknown backend 'metal'"):
        ts.exp(1.0)


def test_a_device_by_index_or_name(gpu, monkeypatch):
    wanted = [info for info in ts.devices() if info.backend == gpu][-1]
    for text, attribute in ((str(wanted.index), "index"), (f" {wanted.name[1:].upper()}", "name")):
        monkeypatch.setenv("TWINSHADE_DEVICE", text)
        with ts.use_backend(gpu):
            assert getattr(ts.current_device(), attribute) == getattr(wanted, attribute)
            assert_close(ts.asarray([1]) + 1, [2])
    with pytest.raises(ts.BackendError, match="no device matches 'abacus'"):
        ts.use_backend(gpu, "abacus")


@cache
def need_wgpu_through_gl():
    if any(info.hardware for info in ts.devices()):
        pytest.skip("wgpu computes through GL on Mesa, but cannot on NVIDIA's driver")
    if run_python("import wgpu; print(len(wgpu.gpu.enumerate_adapters_sync()))", **NO_VULKAN).stdout.strip() == "0":
        pytest.skip("this Mesa offers no EGL configuration that wgpu accepts, as with conda-forge's")


@linux
def test_objects_of_wgpu_s_gl_backend_are_dropped_without_unbinding_a_context():
    need_wgpu_through_gl()
    code = """
        import gc, moderngl
        ts.configure(plans=0)
        application = moderngl.create_context(standalone=True, backend="egl")
        buffer = application.buffer(b"kept")
        for is_cycle in (False, True):
            holder = [ts.jit(lambda x: x + 1)]
            assert np.asarray(holder[0](np.ones(3))).tolist() == [2, 2, 2]
            holder.append(holder if is_cycle else None)
            del holder
            gc.collect()
            assert buffer.read() == b"kept"
    """
    run_python(code, TWINSHADE_BACKEND="webgpu", **NO_VULKAN)


@pytest.mark.parametrize("hidden", [{}, pytest.param(NO_VULKAN, marks=linux)], ids=["vulkan", "no vulkan"])
@pytest.mark.parametrize("order", [("webgl", "webgpu"), ("webgpu", "webgl")], ids="-".join)
def test_both_gpu_backends_in_either_order(order, hidden):
    if hidden:
        need_wgpu_through_gl()
    code = f"""
        x = ts.asarray(np.arange(7))
        for backend in {order * 2}:
            with ts.use_backend(backend):
                x = x * 2
                ts.compute(x)
        assert np.asarray(x).tolist() == [16 * n for n in range(7)]
    """
    run_python(code, **hidden)


@linux
def test_with_no_driver_auto_warns_once_and_a_name_raises():
    code = """
        import pytest
        for _ in range(3):
            assert float(ts.exp(0.0)) == 1
        assert ts.current_device().backend == "cpu"
        for backend in ("webgpu", "webgl"):
            with pytest.raises(ts.BackendError, match="apt-get install"):
                ts.set_backend(backend)
    """
    assert run_python(code, PYTHONWARNINGS="always", **NO_DRIVERS).stderr.count("found no GPU") == 1


def test_an_op_runs_on_the_backend_under_which_it_was_called():
    x = ts.asarray(np.arange(5))
    for name in ("webgl", "webgpu", "cpu"):
        with ts.use_backend(name):
            x = x + 1
    with ts.use_backend("webgl"), ts.profile() as profile:
        assert_close(x, np.arange(5) + 3)
    assert [launch.backend for launch in profile.launches] == ["webgl", "webgpu", "cpu"]


def test_the_choice_is_local_to_a_task():
    async def task(name):
        with ts.use_backend(name):
            await asyncio.sleep(0)
            return ts.current_device().backend

    async def both():
        return await asyncio.gather(task("webgl"), task("cpu"))

    assert asyncio.run(both()) == ["webgl", "cpu"]


def test_an_array_past_the_devices_limits_allocates_nothing(gpu):
    x = ts.asarray(np.ones((2, 2)))
    before = ts.memory()
    with pytest.raises(ts.LimitError, match=r"pad: shape .* past the limit"):
        ts.pad(x, 50_000)
    if not ts.current_device().hardware:
        with pytest.raises(ts.LimitError, match=r"pad: .* too large.*in pieces"):
            np.asarray(ts.pad(x, 22_000))
    assert ts.memory() == before
    assert_close(x + 1, np.full((2, 2), 2.0))


def test_a_device_that_opens_early_opens_once_on_another_thread():
    run_python("""
        import threading
        from twinshade.backends import webgpu
        from twinshade.backends.webgpu import adapters
        from twinshade.runtime.choice import open_early

        adapters._is_hardware, real, threads = lambda adapter: True, webgpu.open_device, []
        webgpu.open_device = lambda info: threads.append(threading.current_thread()) or real(info)
        open_early()
        for thread in set(threading.enumerate()) - {threading.main_thread()}:
            thread.join()
        assert (ts.asarray([1, 2]) + 1).tolist() == [2, 3]
        assert len(threads) == 1 and threading.main_thread() not in threads
    """)
