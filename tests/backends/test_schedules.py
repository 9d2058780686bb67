"""Every schedule, on whatever device is here, including those that only hardware would choose."""

import re
from math import prod

import numpy as np
import pytest
from case_check import with_lengths
from support import assert_close, offered, only_schedule, pretending

import twinshade as ts
from twinshade.backends.common.programs import ProgramCache
from twinshade.backends.webgl import glsl
from twinshade.backends.webgpu import native, target, wgsl
from twinshade.backends.webgpu.schedules.kinds import Direct, Staged
from twinshade.shared.shapes import round_up


def run(fn, *args):
    with ts.profile() as profile:
        result = np.asarray(fn(*map(ts.asarray, args)))
    return result, [launch.schedule for launch in profile.launches]


@pytest.fixture
def tiling(request):
    with only_schedule("contractions", request.param):
        yield request.param


TILINGS = [
    Staged((8, 8), (16, 8)),
    Staged((8, 4), (8, 16)),
    Staged((4, 4), (16, 8)),
    Staged((4, 4), (32, 4)),
    Staged((8, 8), (16, 16), 8, parts=3),
    Staged((8, 4), (8, 16), 32, rounds=4),
    Direct((8, 4), (16, 8)),
    Direct((4, 4), (4, 8), 8),
    Direct((3, 4), (2, 4), 32),
    Direct((8, 8), (2, 8)),
]


@pytest.mark.parametrize("tiling", TILINGS, indirect=True, ids=str)
def test_each_tiling_with_ragged_edges(tiling, rng):
    a, b, c = (rng.standard_normal(shape, np.float32) for shape in ((2, 131, 37), (2, 37, 70), (70,)))
    got, schedules = run(lambda a, b, c: a @ b + c, a, b, c)
    assert schedules == [str(tiling), "merge of parts"][: 1 + (getattr(tiling, "parts", 1) > 1)]
    assert_close(got, a @ b + c)
    assert_close(with_lengths(lambda a, b, c: a @ b + c, a, b, c), a @ b + c)


@pytest.mark.parametrize("tiling", [TILINGS[2], TILINGS[4], TILINGS[7]], indirect=True, ids=str)
def test_transposed_and_integer_factors(tiling, rng):
    a, b = (rng.integers(-(2**31), 2**31, shape, np.int32) for shape in ((40, 68), (36, 40)))
    assert_close(run(lambda a, b: a.T @ b.T, a, b)[0], a.T @ b.T)


def declared_bytes(source):
    """Of workgroup memory, counted as the standard does."""
    total = 0
    for declared in re.findall(r"var<workgroup> \w+: (.*);", source):
        counts = [int(lanes or length) for lanes, length in re.findall(r"vec(\d)|, (\d+)>", declared)]
        total += round_up(prod(counts) * int(re.search(r"<[fiu](\d+)", declared)[1]) // 8, 16)
    return total


@pytest.mark.parametrize(
    ("fn", "shapes"),
    [
        (lambda a, b: a @ b.T, [(700, 1000), (900, 1000)]),
        (lambda q, k, v: ts.nn.attention(q, k, v.T), [(20, 20), (100, 20), (93, 100)]),
    ],
    ids=["product", "stream"],
)
def test_no_schedule_declares_more_workgroup_memory_than_it_says(fn, shapes, monkeypatch):
    kernels, generate = [], target.WebGPUTarget.generate
    monkeypatch.setenv("TWINSHADE_CACHE", "off")
    monkeypatch.setattr(target.WebGPUTarget, "generate", lambda *given: kernels.append(given[:2]) or generate(*given))
    with pretending("webgpu", workgroup_bytes=2**16):
        ts.explain(fn, *(np.zeros(shape, np.float32) for shape in shapes), portable=False)
    ((chooser, kernel),) = kernels
    for schedule in chooser.schedules(kernel):
        source = generate(chooser, kernel, False, schedule).launches[0].source
        assert declared_bytes(source) <= schedule.shared_bytes, repr(schedule)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


WORK = {
    "short argmax": (lambda x: ts.argmax(x, axis=1), lambda x: x.argmax(1), (1001, 31), "thread per output"),
    "long argmax": (lambda x: ts.argmax(x, axis=1), lambda x: x.argmax(1), (5, 3001), "workgroup reduction"),
    "column argmin": (lambda x: ts.argmin(x, axis=0), lambda x: x.argmin(0), (20001, 7), "workgroup reduction"),
    "very long sum": (ts.sum, lambda x: x.sum(dtype=float), (300_001,), "workgroup reduction"),
    "any": (lambda x: ts.any(x > 2.5, axis=1), lambda x: (x > 2.5).any(1), (9, 130), "workgroup reduction"),
    "all": (lambda x: ts.all(x > -9), lambda x: (x > -9).all(), (4, 12), "workgroup reduction"),
    "variance": (lambda x: ts.var(x, axis=1), lambda x: x.var(1), (9, 130), "workgroup reduction"),
    "short rows": (ts.nn.softmax, softmax, (301, 5), "rows"),
    "several rows to a workgroup": (ts.nn.softmax, softmax, (37, 128), "rows"),
    "several outputs to a workgroup": (
        lambda x: ts.max(x, axis=1),
        lambda x: x.max(1),
        (70, 50),
        "workgroup reduction",
    ),
    "interleaved": (
        lambda x: ts.nn.space_to_batch_nd(x, [2], [(0, 0)]),
        lambda x: np.concatenate([x[:, ::2], x[:, 1::2]]),
        (3, 470_002, 3),
        "map",
    ),
    "large map": (lambda x: x + 1, lambda x: x + 1, (2**22 + 517,), "map"),
    "long rows": (ts.nn.softmax, softmax, (130, 9001), "rows"),
    "transpose": (lambda x: x.T, lambda x: x.T, (301, 263), "map, tiled"),
    "rgb": (lambda x: x[:, ::-1], lambda x: x[:, ::-1], (151, 173, 3), "map"),
    "long product": (lambda x: x @ x.T, lambda x: x.astype(float) @ x.T, (6, 70_001), "direct 8x8 by 4x4, team of 32"),
}


@pytest.mark.parametrize("name", WORK)
def test_what_hardware_would_choose(name, gpu, rng):
    fn, reference, shape, schedule = WORK[name]
    x = rng.standard_normal(shape, np.float32)
    with pretending(gpu):
        got, schedules = run(fn, x)
    assert_close(got, reference(x))
    if gpu == "webgpu":
        assert schedules[0] == schedule


@pytest.mark.parametrize("name", ["long argmax", "any", "variance", "short rows", "several rows to a workgroup"])
def test_teams_merge_within_subgroups_where_those_are_offered(name, rng):
    fn, reference, shape, _ = WORK[name]
    x = rng.standard_normal(shape, np.float32)
    with pretending("webgpu", subgroups=offered("subgroups")), ts.profile() as profile:
        assert_close(fn(ts.asarray(x)), reference(x))
    assert "subgroupShuffleXor" in profile.launches[0].source


@pytest.mark.parametrize("shape", [(2, 101, 123, 3), (1, 171, 128, 3), (3, 9, 1001, 5), (1, 5001, 2, 7)])
def test_the_channels_of_a_pixel_share_its_work(shape, rng):
    x = rng.standard_normal(shape, np.float32)
    with pretending("webgpu"):
        got, schedules = run(lambda x: ts.image.transform(x, [1, 0, 0.25, 0, 1, 2, 0, 0], "bilinear"), x)
    assert schedules == ["map, pixels in pairs"]
    moved = np.pad(x[:, 2:], ((0, 0), (0, 2), (0, 1), (0, 0)))
    assert_close(got, 0.75 * moved[:, :, :-1] + 0.25 * moved[:, :, 1:])


def test_division_as_hardware_does_it_is_rounded_correctly(gpu, rng):
    a, b = (rng.standard_normal((2, 4000)) * 10.0 ** rng.integers(-15, 15, (2, 4000))).astype(np.float32)
    a[:5], b[:5] = [0, 1, np.inf, np.nan, 300], [3, 0, 2, 1, 300]
    with pretending(gpu), np.errstate(all="ignore"):
        np.testing.assert_array_equal(run(ts.divide, a, b)[0], a / b)


def test_a_window_tiled_over_its_neighbours(rng):
    x = rng.standard_normal((4, 66, 66, 64), np.float32)
    with pretending("webgpu"):
        got, schedules = run(lambda x: ts.nn.max_pool(x, 3, strides=1), x)
    assert schedules == ["thread per output, tiled"]
    assert_close(got, np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2)).max((-1, -2)))


def test_webgl_packs_odd_rows_as_blocks_and_reads_them_back_in(rng):
    x = rng.standard_normal((3, 5, 7), np.float32)
    with ts.use_backend("webgl"), ts.profile() as profile:
        padded = ts.pad(x, 1)
        assert_close(padded, np.pad(x, 1))
        assert_close(ts.reshape(padded, (-1,)) + 1, np.pad(x, 1).ravel() + 1)
    assert [launch.schedule for launch in profile.launches] == ["map, 2x2 texels", "map, 1x4 texels"]


@pytest.mark.parametrize("hardware", [True, False])
@pytest.mark.parametrize(("stride", "dtype"), [(1, np.float32), (2, np.uint8)])
def test_webgl_gives_each_rgb_pixel_a_texel_before_a_convolution(hardware, stride, dtype, rng):
    x, weights = rng.integers(0, 9, (2, 45, 51, 3)).astype(dtype), rng.standard_normal((3, 3, 3, 10), np.float32)
    with pretending("webgl", hardware=hardware):
        got, schedules = run(
            lambda x, w: ts.nn.conv2d(x.astype(np.float32), w, strides=stride, padding="same") + 1, x, weights
        )
    assert schedules[0] == "pack pixels"
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), (1, 2))
    assert_close(got, np.einsum("nyxcij,ijcf->nyxf", windows[:, ::stride, ::stride], weights) + 1)


@pytest.mark.parametrize("quads", [2**17 - 300, 2**21 - 2**17, 2**21])
def test_webgl_reads_every_texel_on_either_side_of_the_sampler_s_limit(quads):
    x = np.arange(quads * 4, dtype=np.int32)
    with ts.use_backend("webgl"):
        np.testing.assert_array_equal(run(lambda x: x + 1, x)[0], x + 1)


def test_kernels_that_differ_only_in_their_ops_names_share_a_program():
    plans = [
        ts.explain(fn, np.ones((64, 96)), np.ones((96, 64)), np.ones(64), backend="webgl")
        for fn in (lambda a, b, c: a @ b, lambda a, b, c: ts.tanh(c + a @ b))
    ]
    cache = ProgramCache(lambda source: object())
    (products, merge), (same_products, other_merge) = (cache.get([x.source for x in p.launches]) for p in plans)
    assert products is same_products and merge is not other_merge


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.float16])
def test_buffers_past_one_binding_are_bound_in_windows(dtype, rng):
    x = rng.integers(0, 100, (11, 3000 // np.dtype(dtype).itemsize // 11)).astype(dtype)
    with pretending("webgpu", binding_bytes=1024):
        assert_close(run(lambda x: x + x, x)[0], x + x)
        assert_close(run(lambda x: x.T, x)[0], x.T)


def test_a_grid_folds_into_two_dimensions(rng):
    x = rng.standard_normal(10_001, np.float32)
    with pretending("webgpu", grid_side=7):
        assert_close(run(lambda x: x + 1, x)[0], x + 1)


def test_long_work_is_cut_into_launches(gpu, rng, monkeypatch):
    monkeypatch.setattr(wgsl if gpu == "webgpu" else glsl, "LAUNCH_WORK", 2**16)
    a = rng.standard_normal((67, 61), np.float32)
    with pretending(gpu):
        got, schedules = run(lambda a: a @ a.T, a)
    assert len(schedules) >= 4
    assert_close(got, a @ a.T)


def test_long_launches_never_share_a_submission(rng, monkeypatch):
    monkeypatch.setattr(wgsl, "LAUNCH_WORK", 2**18)
    a, submit, sizes = rng.standard_normal((60, 60), np.float32) / 8, native.submit, []
    monkeypatch.setattr(
        native, "submit", lambda gpu, work=(), move=None: (sizes.append(len(work)), submit(gpu, work, move))
    )
    with pretending("webgpu"):
        cube, x = ts.jit(lambda x: x @ x @ x), ts.asarray(a)
        results = [cube(x) for _ in range(10)]
        assert sizes == [1] * 20
        assert_close(results[-1], a @ a @ a)


def test_wgpu_works_through_its_public_interface_alone(monkeypatch, rng):
    monkeypatch.setattr(native, "ENABLED", False)
    x = rng.standard_normal(2**20 + 1, np.float32)
    with ts.use_backend("webgpu"):
        assert_close(run(lambda x: x * 2, x)[0], x * 2)


def test_comparisons_side_by_side_are_not_read_as_a_template(gpu):
    a, c = np.int32([1, 5, 7, 2, 9]), np.int32([3, 3, 9, 1, 9])
    assert_close(run(lambda a, c: ts.where(a > 3, a >= c, a < c), a, c)[0], np.where(a > 3, a >= c, a < c))
    assert_close(run(lambda a, c: ts.stack([a[0] < c[0], a[1] > c[1], a[2] >= c[2]]), a, c)[0], [True, True, False])


@pytest.mark.parametrize(("rows", "n", "k"), [(1, 2052, 128), (1, 7, 32 * 43), (1, 9, 32 * 48), (6, 21, 224)])
@pytest.mark.parametrize("bits", [4, 8])
def test_products_that_take_a_quad_of_codes_at_a_turn(bits, rows, n, k, gpu, rng):
    x, codes = rng.standard_normal((rows, k), np.float32), rng.integers(0, 2**bits, (n, k), np.uint8)
    w = ts.packed(codes if bits == 8 else codes[:, ::2] | (codes[:, 1::2] << 4), f"uint{bits}", (n, k))
    with pretending(gpu):
        assert_close(x @ (w * 0.5).T + 1, x @ (codes * 0.5).T + 1, 1e-4)


@pytest.mark.parametrize("width", [2, 3, 5])
def test_teams_that_take_whole_short_rows(width, rng):
    def pull(p):
        d = p[None] - p[:, None]
        return (d / ((d * d).sum(-1, keepdims=True) + 1)).sum(1)

    p = rng.standard_normal((203, width), np.float32)
    with pretending("webgpu"):
        result, schedules = run(pull, p)
    assert schedules == ["workgroup reduction"]
    assert_close(result, pull(p), 1e-4)


@pytest.mark.parametrize("name", WORK)
def test_with_lengths_known_at_run_time(gpu, name, rng):
    fn, reference, shape, _ = WORK[name]
    x = rng.standard_normal(shape, np.float32)
    with pretending(gpu, **({"texture_side": 4096} if gpu == "webgl" else {})):
        assert_close(with_lengths(fn, x), reference(x))
