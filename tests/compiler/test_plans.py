"""What fuses and what stays a uniform, seen through `explain`, which needs no device."""

import re

import numpy as np
import pytest

import twinshade as ts
from twinshade.compiler.stages import Stage

GPUS = pytest.mark.parametrize("backend", ["webgpu", "webgl"])


@pytest.mark.parametrize("backend", ["webgpu", "webgl"])
@pytest.mark.parametrize(
    "fn",
    [
        lambda x: ts.pad(x, 1, "edge"),
        lambda x: ts.pad(x, 2, "reflect"),
        lambda x: ts.mean(x, axis=1),
        lambda x: x[ts.astype(x[0], ts.int32)],
    ],
    ids=["edge", "reflect", "mean", "gather"],
)
def test_last_indices_and_counts_are_uniforms(fn, backend):
    first, second = (ts.explain(fn, np.ones(shape), backend=backend) for shape in ((21, 37), (29, 41)))
    assert [x.source for x in first.launches] == [x.source for x in second.launches]


def test_like_layers_of_attention_share_their_kernels(monkeypatch):
    def kernels(layers):
        def stack(x):
            for _ in range(layers):
                x = ts.nn.attention(x, x, x)
            return x

        seen.clear()
        ts.explain(stack, ones(2, 4, 128, 32), backend="webgpu")
        return len(seen)

    seen, generate = set(), Stage.generate
    monkeypatch.setattr(Stage, "generate", lambda stage, *rest: seen.add(stage.kernel) or generate(stage, *rest))
    assert kernels(6) == kernels(3)


def ones(*shape):
    return np.ones(shape, np.float32)


def sources(fn, *args, backend):
    return [launch.source for launch in ts.explain(fn, *args, backend=backend).launches]


ONE_LAUNCH = {
    "chain": lambda x: ts.tanh(x * 2 + 1) * x - ts.exp(x),
    "views": lambda x: ts.reshape(x[:, ::2].T, (-1,)) + 1,
    "transform": lambda x: ts.image.transform(x, [1, 0.1, 0, 0, 1, 0, 0, 0], "bilinear", "reflect"),
    "space to batch": lambda x: ts.nn.space_to_batch_nd(x, [2, 2], [(1, 1), (0, 1)]),
    "batch to space": lambda x: ts.nn.batch_to_space_nd(x, [2, 2], [(1, 1), (0, 1)]),
    "map, reduce, map": lambda x: ts.sqrt(ts.sum(x * x, axis=1)) + 1,
    **{mode: lambda x, mode=mode: ts.pad(x, 2, mode) for mode in ("constant", "edge", "reflect", "symmetric", "wrap")},
}


@GPUS
@pytest.mark.parametrize("name", ONE_LAUNCH)
def test_one_launch(name, backend):
    assert len(sources(ONE_LAUNCH[name], ones(4, 6, 7, 3), backend=backend)) == 1


@pytest.mark.parametrize("fn", [ts.nn.softmax, ts.nn.log_softmax, lambda x: ts.nn.layer_norm(x + x * 2)])
def test_rows_fuse_on_webgpu(fn):
    assert [launch.schedule for launch in ts.explain(fn, ones(3, 40, 384), backend="webgpu").launches] == ["rows"]


@pytest.mark.parametrize("channels_first", [False, True])
def test_norm_residual_and_activation_join_the_convolution(channels_first):
    weights, vector = ones(16, 16, 3, 3) if channels_first else ones(3, 3, 16, 16), ones(16)

    def block(x):
        y = ts.nn.conv2d(x, weights, padding=1, channels_first=channels_first)
        return ts.nn.gelu(ts.nn.batch_norm(y, *[vector] * 4, axis=1 if channels_first else -1) + x)

    plan = ts.explain(lambda x: ts.sum(block(block(x)), axis=0), ones(2, 16, 16, 16), backend="webgpu")
    assert ["conv" in launch.ops for launch in plan.launches] == [True, True, False]


@GPUS
@pytest.mark.parametrize("side", [21, 601])
def test_scalars_offsets_and_outer_sizes_compile_nothing(backend, side):
    def source(rows, fill, start):
        return sources(lambda x: ts.pad(x[start:] * fill, 1, constant_values=fill), ones(rows, side), backend=backend)

    assert source(side, 1.5, 3) == source(side, float("nan"), 3) == source(side + 100, -7.0, 5)


@GPUS
def test_the_uniform_block_is_the_same_in_both_languages(backend):
    (launch,) = ts.explain(lambda x: ts.pad(x, 1, constant_values=9), ones(5, 6), backend=backend).launches
    assert launch.source.splitlines()[backend == "webgl"] == "// pad"
    declared = re.search(r"Uniforms \{(.*?)\}", launch.source, re.DOTALL)[1]
    names = re.findall(r"(\w+):" if backend == "webgpu" else r"(\w+);", declared)
    assert names == [field.name for field in launch.uniforms]
    assert {"nan", "inf", "fill", "size", "shape", "stride"} <= {name.partition("_")[0] for name in names}


def test_argmax_schedules():
    def plan(backend, *shape):
        return sources(lambda x: ts.argmax(x, axis=1), ones(*shape), backend=backend)

    assert "var<workgroup>" not in plan("webgpu", 64, 31)[0]
    assert "var<workgroup>" in plan("webgpu", 64, 32)[0]
    assert len(plan("webgl", 64, 31)) == 1 < len(plan("webgl", 64, 5000))


@GPUS
def test_kernels_bind_few_arrays_and_stay_short(backend):
    def many(*parts):
        total = sum(parts[1:], parts[0])
        for _ in range(400):
            total = ts.tanh(total) + 1
        return total

    plan = ts.explain(many, *[ones(9)] * 30, backend=backend)
    assert max(len(launch.reads) for launch in plan.launches) == 7
    assert max(launch.source.count("\n") for launch in plan.launches) < 3000


def test_the_targets_of_one_draw_have_one_size():
    plan = ts.explain(lambda x: ts.sum(ts.nn.softmax(x @ x @ x)[:80] @ x), ones(200, 200), backend="webgl")
    assert max(len(launch.writes) for launch in plan.launches) == 4
    assert all(len({plan.buffers[number] for number in launch.writes}) == 1 for launch in plan.launches)


@pytest.mark.parametrize("fn", [ts.sort, ts.cumsum, ts.fft.fft, lambda x: ts.segment_sum(x, x.astype(int), 1000)])
def test_algorithms_take_few_launches_at_size(fn):
    assert len(ts.explain(fn, ones(10**7), backend="webgpu").launches) < 64


def test_buffers_are_reused_along_a_chain():
    def chain(x):
        for _ in range(20):
            x = x @ x
        return x

    assert len(ts.explain(chain, ones(64, 64), backend="webgpu").buffers) == 4


@GPUS
def test_past_the_standards_limits_is_refused_by_name(backend):
    with pytest.raises(ts.LimitError, match=r"pad: .* \(40002, 40002\) is too large"):
        ts.explain(lambda x: ts.pad(x, 20_000), ones(2, 2), backend=backend)


def test_a_long_chain_of_views_is_cut():
    def shuffle(x):
        for _ in range(60):
            x = x.reshape(3, 5, 7).transpose(2, 0, 1).reshape(15, 7).T
        return x

    assert max(map(len, sources(shuffle, ones(105), backend="webgpu"))) < 60_000


def test_arrays_of_several_windows_fuse_only_as_far_as_the_bindings_go():
    large = np.broadcast_to(np.uint8(1), (2**27 + 64,))
    plan = ts.explain(lambda a, b, c, d: a + b + c + d, *[large.copy()] * 4, backend="webgpu")
    assert [len(launch.reads) + len(launch.writes) for launch in plan.launches] == [6, 8]


@GPUS
def test_a_negated_comparison_keeps_its_test_for_nan_when_fused(backend):
    for fn in (lambda x: ~(x < 1), lambda x: ~((x < 1) & (x > 0))):
        assert "0x7f800000u" in sources(fn, ones(4), backend=backend)[0]


def test_the_parts_of_a_product_go_where_a_larger_value_was():
    arrays = (np.zeros(shape, np.float32) for shape in ((8192, 64), (64, 1024), (1024, 32), (4096, 1024)))
    plan = ts.explain(lambda x, a, b, c: ts.tanh(ts.tanh(x @ a) @ b).reshape(64, -1) @ c, *arrays, backend="webgpu")
    assert plan.launches[-1].schedule == "merge of parts"
    assert plan.launches[-1].reads == plan.launches[0].writes


def test_arrays_that_are_joined_along_a_last_axis_of_one_stay_interleaved():
    def turned_product(x, w):
        a, b = ts.split(x.reshape(512, 256, 2), 2, axis=2)
        return ts.concat([ts.tanh(a) - b, a + ts.tanh(b)], axis=2).reshape(512, 512) @ w

    plan = ts.explain(turned_product, np.ones((512, 512)), np.ones((512, 2048)), backend="webgpu")
    products = [launch for launch in plan.launches if launch.schedule.startswith("staged")]
    assert len(plan.launches) > len(products) == 1 and "pick" not in products[0].source
