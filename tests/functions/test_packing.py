"""Packed arrays have the values that their formats define, and keep their size on the device wherever they go."""

import gc
import mmap
import tracemalloc
from contextlib import contextmanager
from functools import partial

import gguf
import ml_dtypes
import numpy as np
import pytest
from pages import run_page
from support import assert_close, run_python

import twinshade as ts

# One block of 3 sin(1.7 j + 0.3), and its elements at PLACES, as the gguf package (0.19) writes and reads them.
PLACES = [0, 1, 15, 16, 17, 31]
GGUF = {
    "q8_0": (
        "0c262674bd9e5d4a90d27b0e81137acd934f599bc1762082007edf8a3f65a7b26d32",
        [0.8975830078125, 2.739990234375, 1.86602783203125, 2.10223388671875, -2.38568115234375, 1.1810302734375],
    ),
    "q4_0": ("0036ea2f44f2ae0d81f56f19c0e92f35f1bd", [0.75, 2.625, 1.875, 2.25, -2.25, 1.125]),
    "q4_1": (
        "5f3600c2da2e44f29d0c81f56f18b0e92f35e1bc",
        [0.98193359375, 2.57470703125, 1.7783203125, 2.176513671875, -2.20361328125, 1.380126953125],
    ),
}
N, K = 384, 512


def random_q4_0(rng, *shape):
    """Its bytes, and its values by the format's definition."""
    count = np.prod(shape) // 32
    scales, codes = rng.uniform(-0.02, 0.02, (count, 1)).astype("<f2"), rng.integers(0, 256, (count, 16), np.uint8)
    values = (np.hstack([codes & 15, codes >> 4]).astype(np.float32) - 8) * scales
    return np.hstack([scales.view(np.uint8), codes]).tobytes(), values.reshape(shape)


@contextmanager
def taking_at_most(nbytes):
    gc.collect()
    ts.clear_caches()
    before = ts.memory().peak_bytes
    yield
    assert ts.memory().peak_bytes - before <= nbytes


@pytest.mark.parametrize("name", GGUF)
def test_blocks_as_gguf_has_them(name, backend):
    text, want = GGUF[name]
    w = ts.packed(bytes.fromhex(text) * 3, name, (3, 32))
    assert np.asarray(w)[2, PLACES].tolist() == want
    made = ts.quantize(np.sin(np.arange(32, dtype=np.float32) * 1.7 + 0.3) * 3, name)
    np.testing.assert_array_equal(made, np.asarray(w)[0])


@pytest.mark.parametrize(
    "name", ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs"]
)
def test_random_blocks_agree_with_the_gguf_package(name, backend, rng):
    kind = gguf.GGMLQuantizationType[name.upper()]
    block, nbytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(0, 256, (2**16 // block, nbytes), np.uint8)
    with np.errstate(all="ignore"):
        sizes = np.abs(gguf.dequantize(blocks, kind)).max(1)
    data = blocks[(sizes > 0.1) & (sizes < 100)][: 5 * 512 // block]
    w, want = ts.packed(data, name, (5, 512)), gguf.dequantize(data, kind).reshape(5, 512)
    np.testing.assert_allclose(w, want, rtol=1e-6, atol=1e-5)
    x = rng.standard_normal(512, np.float32)
    assert_close(w @ x, want @ x)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_floats(name, backend):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    codes = np.arange(255, dtype=np.uint8) if dtype.itemsize == 1 else np.arange(0, 2**16, 128, np.uint16)
    w = ts.packed(codes, name, codes.shape)
    np.testing.assert_array_equal(w, codes.view(dtype).astype(np.float32), strict=True)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_integers_in_odd_rows(bits, dtype, backend, rng):
    want = (rng.integers(0, 2**bits, (5, 7)) - (dtype is np.int8) * 2 ** (bits - 1)).astype(dtype)
    stream = np.unpackbits(want.view(np.uint8)[..., None], -1, bits, "little")
    w = ts.packed(np.packbits(stream, bitorder="little"), dtype.__name__.replace("8", str(bits)), (5, 7))
    np.testing.assert_array_equal(w, want, strict=True)
    np.testing.assert_array_equal(w.T[1:], want.T[1:], strict=True)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_quantize_rounds_to_the_nearest(name, rng):
    x = np.append(rng.standard_normal(999), [np.nan, np.inf, 1 + 2**-8, 1 + 3 * 2**-8]).astype(np.float32)
    np.testing.assert_array_equal(ts.quantize(x, name), x.astype(getattr(ml_dtypes, name, name)).astype(np.float32))


def test_a_mapped_file_may_be_closed_at_once(tmp_path, rng):
    want = rng.standard_normal((3, 8)).astype(np.float16)
    (tmp_path / "weights").write_bytes(b"abc" + want.tobytes())
    with (tmp_path / "weights").open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        w = ts.packed(memoryview(mapped)[3:], "float16", (3, 8))
    np.testing.assert_array_equal(w, want)


def test_bad_input():
    with pytest.raises(ts.ShapeError, match=r"takes 36 bytes as q4_0, but the data has 35"):
        ts.packed(bytes(35), "q4_0", (2, 32))
    with pytest.raises(ts.ShapeError, match="blocks of 32"):
        ts.packed(bytes(18), "q4_0", (2, 16))
    with pytest.raises(ts.ArgumentError, match="q4_0"):
        ts.packed(bytes(18), "q4", 32)
    for data in ([1, 2], "text", np.zeros((4, 4), np.uint8)[:, 0]):
        with pytest.raises(ts.DTypeError, match="run of bytes"):
            ts.packed(data, "int8", 4)
    with pytest.raises(ts.RangeError, match="NaN"):
        ts.quantize(np.full(32, np.nan), "q8_0")
    with pytest.raises(ts.ArgumentError, match="dynamic"):
        ts.jit(ts.sum, dynamic={0: 0})(ts.packed(bytes(8), "int8", 8))
    assert ts.packed(b"", "q4_0", (0, 32)).shape == ts.quantize(np.ones((0, 32)), "q4_0").shape == (0, 32)


def scanned(x, w):
    return ts.scan(lambda h, _: (h @ w.T @ w, None), x, None, length=2)[0]


TOKENS = np.array([5, 0, N - 1], np.int32)
USES = {  # each with the same in NumPy, where that differs
    "vector": (lambda x, w: w @ x[0], None),
    "one row": (lambda x, w: x[:1] @ w.T, None),
    "rows": (lambda x, w: x @ w.T, None),
    "both ways": (lambda x, w: x @ w.T @ w, None),
    "halves": (lambda x, w: (x @ w[: N // 2].T) * (x @ w[N // 2 :].T), None),
    "tied": (lambda x, w: (w[TOKENS] + x) @ w.T, None),
    "scaled": (lambda x, w: x @ (w * 2).T + (w * 2).sum(1), None),
    "crowded": (lambda x, w: sum((x[:, n : n + N] ** 3 for n in range(6)), x @ w.T), None),
    "scan": (scanned, lambda x, w: x @ w.T @ w @ w.T @ w),
    "grad": (lambda x, w: ts.grad(lambda x: ((x @ w.T) ** 2).sum())(x), lambda x, w: 2 * x @ w.T @ w),
    "vmap": (lambda x, w: ts.vmap(lambda row: w @ row)(x), lambda x, w: x @ w.T),
}
WAYS = {
    "eager": lambda fn, w: lambda x: fn(x, w),
    "closed over": lambda fn, w: ts.jit(lambda x: fn(x, w)),
    "passed": lambda fn, w: partial(ts.jit(fn), w=w),
    "view passed": lambda fn, w: partial(ts.jit(lambda x, v: fn(x, v.T)), v=w.T),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("use", USES)
def test_it_is_never_expanded(use, way, gpu, rng):
    (data, values), x = random_q4_0(rng, N, K), rng.standard_normal((3, K), np.float32)
    fn, reference = USES[use]
    with taking_at_most(N * K):  # one byte for each weight, activations included
        run = WAYS[way](fn, ts.packed(data, "q4_0", (N, K)))
        for _ in range(3):
            assert_close(run(ts.asarray(x)), (reference or fn)(x, values), 1e-4)


def test_layers_that_are_scanned_or_held_by_objects(gpu, rng):
    class Layer:
        def __init__(self, w):
            self.w = w

    (data, values), x = random_q4_0(rng, 3, K, K), rng.standard_normal(K, np.float32)
    with taking_at_most(values.size):
        stack, apply = ts.packed(data, "q4_0", values.shape), ts.jit(lambda layer, x: layer.w @ x)
        assert_close(ts.scan(lambda h, w: (w @ h, None), x, stack)[0], values[2] @ values[1] @ values[0] @ x, 1e-4)
        for n in range(3):
            assert_close(apply(Layer(stack[n]), x), values[n] @ x, 1e-4)


def test_matrices_of_many_shapes_stay_packed_without_jit(gpu, rng):
    for rows in range(N, N + 48, 8):
        data, values = random_q4_0(rng, rows, K)
        w, x = ts.packed(data, "q4_0", values.shape), ts.asarray(np.ones((2, K), np.float32))
        with ts.profile() as profile:
            assert_close((x @ w.T)[0], values.sum(1), 1e-4)
        assert all("matmul" in launch.ops for launch in profile.launches if "unpack" in launch.ops)


def test_reading_it_and_changing_backend_leave_it_packed(rng):
    data, values = random_q4_0(rng, N, K)
    w = ts.packed(data, "q4_0", (N, K))
    ts.compute(w)
    np.testing.assert_array_equal(w, values)
    for backend in ("webgl", "webgpu"):
        with ts.use_backend(backend), taking_at_most(N * K):
            assert_close(w @ ts.ones(K), values.sum(1), 1e-4)
    w[0] = 1
    assert_close(w[:2], np.stack([np.ones(K), values[1]]))


@pytest.mark.parametrize("rows", [1, 8, 128])
@pytest.mark.parametrize("name", ["q4_0", "q4_1", "q8_0", "bfloat16", "float16"])
def test_a_product_takes_the_launches_of_a_plain_one(name, rows):
    x, w = np.ones((rows, 1024), np.float32), np.ones((512, 1024), np.float32)
    for backend in ("webgpu", "webgl"):
        plain, small = (ts.explain(lambda x, w: x @ w.T + 1, x, y, backend=backend) for y in (w, ts.quantize(w, name)))
        assert len(small.launches) == len(plain.launches)


@pytest.mark.parametrize("backend", ["webgpu", "webgl"])
@pytest.mark.parametrize("name", ["q4_0", "q8_0"])
def test_a_vector_product_reads_its_codes_by_whole_quads(name, backend):
    w = ts.quantize(np.ones((512, 1024)), name)
    source = ts.explain(lambda x: w @ x, np.ones(1024), backend=backend).launches[0].source
    assert "fetch1(" in source and "pick1(" not in source


def test_the_weights_of_a_convolution_are_reordered_in_their_own_width(gpu, rng):
    codes, scales = rng.integers(-128, 128, (96, 64, 3, 3), np.int8), rng.random((96, 1, 1, 1), np.float32)
    x = rng.standard_normal((1, 64, 3, 3), np.float32)
    layer = ts.jit(lambda x: ts.nn.conv2d(x, (ts.astype(codes, ts.float32) - 3) * scales, channels_first=True))
    with taking_at_most(3 * codes.size), ts.profile() as profile:
        assert_close(layer(x)[0, :, 0, 0], (x * (codes - 3.0) * scales).sum((1, 2, 3)), 1e-4)
    assert profile.launches[0].ops == ("transpose",) and "multiply" in profile.launches[1].ops


def test_upload_keeps_nothing_on_the_host(gpu, rng):
    data, values = random_q4_0(rng, 1024, 2048)
    ts.upload(np.ones(4))
    tracemalloc.start()
    try:
        w, plain = ts.upload(ts.packed(data, "q4_0", values.shape)), ts.upload(values.astype(float))
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < len(data) // 4
    with ts.profile() as profile:
        assert float(abs(w - plain).max()) == 0
    assert [transfer.kind for transfer in profile.transfers] == ["download"]


@pytest.mark.parametrize("data", [2.5, [], [[1, 2]], np.array([1j, 2]), np.arange(6).reshape(2, 3).T, np.array(True)])
def test_upload_takes_what_asarray_takes(data, backend):
    assert_close(ts.upload(data), data)
    assert_close(ts.upload(ts.asarray(data).T), np.transpose(data))


def test_upload_is_a_snapshot_and_passes_gradients(backend):
    data = np.ones(5, np.float32)
    x = ts.upload(data)
    data[0] = 7
    assert x.tolist() == [1] * 5
    assert ts.grad(lambda x: (ts.upload(x) ** 2).sum())(data).tolist() == [14, 2, 2, 2, 2]


def test_the_manual():
    names = run_page("packed.md")
    assert names["y"].shape == (4, 256)


def test_a_large_array_is_packed_while_python_exits():
    code = """
        import atexit
        atexit.register(lambda: print(float(ts.packed(bytes(34 * 2**16), "q8_0", 2**21)[-1])))
    """
    assert run_python(code, TWINSHADE_BACKEND="cpu").stdout.strip() == "0.0"
