"""Computing on an application's device, and leaving that application as it was."""

import ctypes
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import moderngl
import numpy as np
import pytest
import wgpu
from pages import run_page
from PIL import Image
from support import HEADLESS, ROOT, assert_close

import twinshade as ts
from twinshade.testing.cases import data


class GLApplication:
    def __init__(self):
        self.device = moderngl.create_context(**HEADLESS)

    def buffer(self, values):
        return self.device.buffer(values.tobytes())

    def texture(self, values):
        code = "f1" if values.dtype == np.uint8 else values.dtype.str[1:]
        return self.device.texture(values.shape[1::-1], values.shape[2], values.tobytes(), dtype=code)

    def read(self, resource, like):
        return np.frombuffer(resource.read(), like.dtype, like.size).reshape(like.shape)

    def call(self, name, *arguments, result=None):
        address = self.device.mglo._context.load_opengl_function(name)
        return ctypes.CFUNCTYPE(result, *[ctypes.c_size_t] * len(arguments))(address)(*arguments)

    def snapshot(self):
        """Every integer that the driver will answer for, on the units that are in play."""
        found, answer = {}, (ctypes.c_int * 1024)()
        drifting = {0x8E28, *range(0x9047, 0x904C), *range(0x87FB, 0x87FE)}  # the time, and free memory
        for query in {*range(0x0B00, 0x0E00), *range(0x8000, 0x9400)} - drifting:
            answer[:4] = [-1] * 4
            self.call("glGetIntegerv", query, ctypes.addressof(answer))
            found[query] = answer[:4]
        for unit in range(32):
            self.call("glActiveTexture", 0x84C0 + unit)
            for query in (0x8069, 0x8919):  # the texture and the sampler
                self.call("glGetIntegerv", query, ctypes.addressof(answer))
                found[query, unit] = answer[0]
        self.call("glActiveTexture", found[0x84E0][0])
        for query in (0x8A28, 0x8A29, 0x8A2A):  # the first uniform block
            self.call("glGetIntegeri_v", query, 0, ctypes.addressof(answer))
            found[query, 0] = answer[0]
        self.device.clear_errors()
        return found

    def close(self):
        self.device.__exit__(None, None, None)
        self.device.release()


class GPUApplication:
    def __init__(self):
        self.device = wgpu.gpu.request_adapter_sync().request_device_sync()

    def buffer(self, values, usage="COPY_SRC|COPY_DST"):
        return self.device.create_buffer_with_data(data=values.tobytes() + bytes(-values.nbytes % 4), usage=usage)

    def texture(self, values):
        height, width, channels = values.shape
        kind = {"u": "unorm", "i": "sint", "f": "float"}[values.dtype.kind]
        name = f"{'rgba'[:channels]}{values.itemsize * 8}{kind}"
        texture = self.device.create_texture(size=(width, height, 1), format=name, usage="COPY_SRC|COPY_DST")
        self.device.queue.write_texture({"texture": texture}, values, {"bytes_per_row": values[0].nbytes}, texture.size)
        return texture

    def read(self, resource, like):
        if isinstance(resource, wgpu.GPUBuffer):
            raw = self.device.queue.read_buffer(resource)
        else:
            raw = self.device.queue.read_texture(
                {"texture": resource}, {"bytes_per_row": like[0].nbytes}, resource.size
            )
        return np.frombuffer(raw, like.dtype, like.size).reshape(like.shape)

    def close(self):
        self.device = None


@pytest.fixture(params=[GLApplication, GPUApplication])
def app(request):
    app = request.param()
    app.shared = ts.interop.attach(app.device)
    with ts.use_backend(app.shared):
        yield app
    app.shared.detach()
    app.close()


@pytest.fixture
def gl():
    app = GLApplication()
    yield app
    app.close()


def test_buffers_and_textures_cross_without_the_host(app, rng):
    kinds = [((5, 3, 1), np.uint8), ((33, 70, 4), np.float32), ((3, 5, 2), np.float16), ((2, 64, 4), np.int32)]
    for shape, dtype in kinds:
        values = data(rng, shape, dtype)
        want = np.ascontiguousarray(values.swapaxes(0, 1))
        buffer, texture, target = app.buffer(values), app.texture(values), app.texture(want * 0)
        with ts.profile() as profile:
            first, second = app.shared.from_buffer(buffer, shape, dtype), app.shared.from_texture(texture)
            results = [
                app.shared.to_texture(ts.swapaxes(first, 0, 1)),
                app.shared.to_texture(ts.swapaxes(second, 0, 1), out=target),
                app.shared.to_buffer(ts.swapaxes(second, 0, 1)),
            ]
        assert not profile.transfers
        assert results[1] is target
        for result in results:
            np.testing.assert_array_equal(app.read(result, want), want)


def test_a_result_with_padded_rows_arrives_packed(app, rng):
    a, b = data(rng, (5, 7)), data(rng, (7, 3))
    assert_close(app.read(app.shared.to_buffer(ts.asarray(a) @ b), a @ b), a @ b)


def test_offsets_and_an_array_keeps_its_value(app):
    values = np.arange(6, dtype=np.float32)
    buffer = app.buffer(values)
    x = app.shared.from_buffer(buffer, offset=12)
    app.shared.to_buffer(-x, out=buffer, offset=4)
    assert_close(app.read(buffer, values), [0.0, -3, -4, -5, 4, 5])
    assert_close(x, values[3:])
    assert app.shared.from_buffer(buffer, (0, 2)).shape == (0, 2)


def test_mistakes(app):
    shared, buffer, texture = app.shared, app.buffer(np.ones(4, np.float32)), app.texture(np.ones((2, 2, 4), np.uint8))
    for call, error, words in [
        (lambda: shared.from_buffer(buffer, (5,)), ts.ShapeError, "20 bytes"),
        (lambda: shared.from_buffer(buffer, dtype=np.float64), ts.DTypeError, "32 bits"),
        (lambda: shared.from_buffer(texture), ts.ArgumentError, "Buffer"),
        (lambda: shared.to_buffer(np.ones(4), out=buffer, offset=4), ts.ShapeError, "12 left"),
        (lambda: shared.to_buffer([True]), ts.DTypeError, "uint8"),
        (lambda: shared.to_texture(np.ones((2, 2, 4)), out=texture), ts.DTypeError, "astype"),
        (lambda: shared.to_texture(np.ones((2, 3)), out=texture), ts.ShapeError, r"\(2, 2, 4\)"),
        (lambda: shared.to_texture(np.ones((2, 2, 5))), ts.ShapeError, "channels"),
        (lambda: shared.to_texture(np.ones((1, 70000))), ts.ShapeError, "sides"),
        (ts.jit(lambda: shared.from_texture(texture)), ts.TraceError, "outside"),
        (lambda: ts.interop.attach("webgl"), ts.ArgumentError, "moderngl.Context"),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert ts.interop.attach(app.device) is shared
    x = shared.from_buffer(buffer)
    shared.detach()
    with pytest.raises(ts.DeviceLostError):
        np.asarray(x)


def test_wgpu_resources_that_cannot_be_copied():
    app, other, values = GPUApplication(), GPUApplication(), np.ones(4, np.float32)
    shared, destroyed = ts.interop.attach(app.device), app.buffer(values)
    destroyed.destroy()
    for buffer, words in [
        (app.buffer(values, "VERTEX"), "COPY_SRC"),
        (other.buffer(values), "another"),
        (app.device.create_buffer(size=16, usage="COPY_SRC", mapped_at_creation=True), "unmap"),
        (destroyed, "destroyed"),
    ]:
        with pytest.raises(ts.ArgumentError, match=words):
            shared.from_buffer(buffer)
    texture = app.texture(values.reshape(1, 1, 4))
    texture.destroy()
    with pytest.raises(ts.ArgumentError, match="destroyed"):
        shared.from_texture(texture)
    with pytest.raises(ts.ArgumentError, match="multiples of 4"):
        shared.to_buffer(np.ones(3, np.uint8), out=app.buffer(values))
    shared.detach()


def test_gl_state_is_kept_and_does_not_affect_results(gl, rng):
    ctx, values = gl.device, data(rng, (64, 72, 1))
    texture, frame = gl.texture(values), ctx.framebuffer(ctx.texture((9, 7), 4))
    frame.viewport, frame.scissor, frame.color_mask = (1, 2, 3, 4), (1, 1, 2, 2), (True, False, True, False)
    frame.use()
    ctx.enable(ctx.BLEND | ctx.CULL_FACE | ctx.DEPTH_TEST | ctx.RASTERIZER_DISCARD)
    ctx.front_face, ctx.wireframe, ctx.blend_func = "cw", True, (ctx.ZERO, ctx.ONE)
    buffer, sampler = ctx.buffer(reserve=1024), ctx.sampler(filter=(ctx.LINEAR_MIPMAP_LINEAR, ctx.LINEAR))
    buffer.bind_to_uniform_block(0, offset=256, size=64)
    for unit in (0, 1, 9, ctx.default_texture_unit):
        texture.use(unit)
        sampler.use(unit)
    gl.call("glBindBuffer", 0x88EC, buffer.glo)  # for unpacking pixels
    for row_length in (0x0CF2, 0x0D02):
        gl.call("glPixelStorei", row_length, 3)
    before = gl.snapshot()

    shared = ts.interop.attach(ctx)
    with ts.use_backend(shared):
        x = shared.from_texture(texture)[..., 0]
        product = shared.from_texture(shared.to_texture(x @ values[..., 0].T))
        assert_close(product[..., 0], values[..., 0] @ values[..., 0].T)
    shared.detach()

    assert ctx.error == "GL_NO_ERROR"
    assert gl.snapshot() == before
    assert (ctx.fbo, ctx.mglo.fbo, ctx.gc_mode) == (frame, frame.mglo, None)


def test_an_attached_context_need_not_be_the_current_one(gl):
    values = np.arange(4, dtype=np.float32)
    buffer, other = gl.buffer(values), GLApplication()
    marker, shared = other.buffer(-values), ts.interop.attach(gl.device)
    assert_close(shared.from_buffer(buffer), values)
    assert_close(other.read(marker, values), -values)
    with pytest.raises(ts.ArgumentError, match="another context"):
        shared.from_buffer(marker)
    other.close()
    with gl.device, ThreadPoolExecutor(1) as thread, pytest.raises(ts.BackendError, match="thread"):
        thread.submit(shared.from_buffer, buffer).result()
    shared.detach()


def test_a_released_context_is_lost():
    app = GLApplication()
    x = ts.interop.attach(app.device).from_buffer(app.buffer(np.ones(4, np.float32)))
    app.close()
    with pytest.raises(ts.DeviceLostError):
        np.asarray(x)
    ts.clear_caches()


def test_our_own_devices_open_and_run_without_displacing_an_application():
    script = f"""
import moderngl, twinshade as ts
ctx = moderngl.create_context(**{HEADLESS})
buffer = ctx.buffer(b"mine")
for name in ("webgl", "webgpu", "webgl"):
    with ts.use_backend(name):
        assert (ts.asarray([1, 2]) + 1).tolist() == [2, 3]
    assert buffer.read() == b"mine" and moderngl.get_context() is ctx
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def test_the_manual():
    page = run_page("interop.md")
    assert page["ctx"].error == "GL_NO_ERROR"
    page["ctx"].__exit__(None, None, None)
    page["ctx"].release()


def test_the_example(tmp_path):
    subprocess.run([sys.executable, "examples/renderer.py", "--output", tmp_path / "glow.png"], check=True, cwd=ROOT)
    with Image.open(tmp_path / "glow.png") as picture:
        lit = np.mean(np.asarray(picture)[..., :3].any(-1))
    assert 0.15 < lit < 0.6  # the bare line covers 2%
