"""One node of each TensorFlow op, against NumPy. Arrays are the model's inputs; lists and numbers are constants."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from small_models import Graph, narrowed
from support import assert_close, sample

import twinshade as ts

rng = np.random.default_rng(0)
A, B = rng.uniform(0.1, 0.9, (2, 3, 5)).astype(np.float32)
S = A - B
N, M = np.int32([[7, -7, 2], [0, 5, -9]]), np.int32([2, 3, -4])
P, Q = A > 0.5, B > 0.5
Z = (A[:, :4] + 1j * B[:, :4]).astype(np.complex64)
IMAGE, KERNEL, BIAS = (rng.standard_normal(s, np.float32) for s in ((2, 4, 6, 4), (2, 3, 4, 4), 4))
VOLUME = IMAGE.reshape(1, 2, 4, 6, 4)
BOXES, SCORES = np.float32([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [2, 2, 3, 3]]), np.float32([0.8, 0.9, 0.3])
VALID = {"strides": [1, 1, 1, 1], "padding": "VALID", "data_format": "NHWC", "dilations": [1, 1, 1, 1]}
HALVING = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
HALVING_3D = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1], "padding": "VALID"}
BLOCKS, CUBES = IMAGE.reshape(2, 2, 2, 3, 2, 4), VOLUME.reshape(1, 1, 2, 2, 2, 3, 2, 4)


def windows(x):
    return sliding_window_view(x, (2, 3), (1, 2))


def conv(x):
    return np.einsum("nyxcij,ijcf->nyxf", windows(x), KERNEL)


DEPTHWISE = np.einsum("nyxcij,ijc->nyxc", windows(IMAGE), KERNEL[..., 0])
SOFTMAX = np.exp(A) / np.exp(A).sum(1, keepdims=True)
SAME_NAME = (
    "Abs Ceil Cos Cosh Exp Expm1 Floor IsFinite IsInf IsNan Log Log1p Reciprocal Round Sign Sin Sinh Sqrt Square"
)


def case(op, inputs, *wanted, **attributes):
    return pytest.param(op, inputs, wanted, attributes, id=op)


CASES = [
    *(case(op, [A], getattr(np, op.lower())(A)) for op in (*SAME_NAME.split(), "Tan", "Tanh")),
    *(case(op, [A], getattr(np, f"arc{op[1:]}")(A)) for op in ("Acos", "Asin", "Asinh", "Atan", "Atanh")),
    *(case(op, [A], A) for op in ("Identity", "Snapshot", "StopGradient")),
    *(case(op, [A, B], A + B) for op in ("Add", "AddV2", "AddN")),
    *(case(op, [A, [1]], getattr(np, op.lower())(A, 1)) for op in ("Max", "Mean", "Min", "Prod", "Sum")),
    *(case(op, [N, M], N % M) for op in ("Mod", "FloorMod")),
    *(case(op, [A, B], A @ B.T, adj_y=True) for op in ("BatchMatMul", "BatchMatMulV2")),
    *(case(op, [IMAGE, KERNEL[..., :1]], DEPTHWISE, **VALID) for op in ("DepthwiseConv2d", "DepthwiseConv2dNative")),
    *(
        case(f"FusedBatchNorm{v}", [IMAGE, BIAS, BIAS, -BIAS, BIAS**2],
             (IMAGE + BIAS) / np.sqrt(BIAS**2 + 0.5) * BIAS + BIAS,
             epsilon=0.5)
        for v in ("", "V2", "V3")
    ),
    case("Acosh", [A + 1], np.arccosh(A + 1)),
    case("All", [P, [0]], P.all(0, keepdims=True), keep_dims=True),
    case("Any", [P, 1], P.any(1)),
    case("ArgMax", [A, 1], A.argmax(1)),
    case("ArgMin", [A, -2], A.argmin(0)),
    case("Atan2", [S, A], np.arctan2(S, A)),
    case("AvgPool", [IMAGE], BLOCKS.mean((2, 4)), **HALVING),
    case("AvgPool3D", [VOLUME], CUBES.mean((2, 4, 6)), **HALVING_3D),
    case("BatchToSpaceND", [A[:2], [2], [[0, 1]]], A[:2].T.reshape(1, 10)[:, :9]),
    case("BiasAdd", [IMAGE, BIAS], IMAGE + BIAS[:, None, None], data_format="NCHW"),
    case("Bincount", [np.int32([1, 1, 3]), 4, A[0, :3]], np.bincount([1, 1, 3], A[0, :3])),
    case("BitwiseAnd", [N, N + 3], N & (N + 3)),
    case("BroadcastArgs", [[3, 1], [2, 1, 4]], [2, 3, 4]),
    case("BroadcastTo", [M, [2, 3]], [M, M]),
    case("Cast", [S * 9], (S * 9).astype(np.int32), DstT="DT_INT32"),
    case("ClipByValue", [A, 0.3, 0.6], A.clip(0.3, 0.6)),
    case("Complex", [Z.real, Z.imag], Z),
    case("ComplexAbs", [Z], np.abs(Z)),
    case("Concat", [1, A, B], np.hstack([A, B])),
    case("ConcatV2", [A, B, -2], np.vstack([A, B])),
    case("Conv1D", [IMAGE[:, 0], KERNEL[0]], np.einsum("nxcj,jcf->nxf", sliding_window_view(IMAGE[:, 0], 3, 1),
         KERNEL[0]),
         stride=1, padding="VALID"),
    case("Conv2D", [IMAGE, KERNEL], conv(np.pad(IMAGE, [(0, 0), (1, 0), (2, 1), (0, 0)])),
         **VALID | {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 2, 1, 0, 0]}),
    case("Conv2D", [IMAGE.transpose(0, 3, 1, 2), KERNEL], conv(IMAGE)[:, ::2].transpose(0, 3, 1, 2),
         **VALID | {"data_format": "NCHW", "strides": [1, 1, 2, 1]}),
    case("Conv2DBackpropInput", [[2, 8, 18, 4], KERNEL, IMAGE],
         np.einsum("nyxf,ijcf->nyixjc", IMAGE, KERNEL).reshape(2, 8, 18, 4), **VALID | {"strides": [1, 2, 3, 1]}),
    case("Conv3D", [VOLUME, KERNEL[None]], conv(IMAGE)[None], strides=[1] * 5, dilations=[1] * 5, padding="VALID"),
    case("CropAndResize", [IMAGE, np.float32([[0, 0, 1, 1]]), np.int32([1]), [2, 2]], IMAGE[1:, ::3, ::5],
         method="bilinear"),
    case("Cumprod", [A, 0], A.cumprod(0)),
    case("Cumsum", [A, 1], A[:, ::-1].cumsum(1)[:, ::-1] - A, exclusive=True, reverse=True),
    case("DenseBincount", [np.int32([[1, 1], [0, 2]]), 3, []], np.float32([[0, 1, 0], [1, 0, 1]]), binary_output=True),
    case("DepthToSpace", [IMAGE], IMAGE.reshape(2, 4, 6, 2, 2).swapaxes(2, 3).reshape(2, 8, 12, 1), block_size=2,
         data_format="NHWC"),
    case("Dilation2D", [IMAGE, KERNEL[..., 0]], (windows(IMAGE) + KERNEL[..., 0].transpose(2, 0, 1)).max((4, 5)),
         strides=[1] * 4, rates=[1] * 4, padding="VALID"),
    case("Div", [N, M], N // M),
    case("DivNoNan", [A, B * P], A / B * P),
    case("Einsum", [A, B], A.T @ B, equation="ij,ik->jk"),
    case("Elu", [S], np.where(S > 0, S, np.expm1(S))),
    case("EnsureShape", [A], A, shape=(None, 5)),
    case("Equal", [N, M], N == M),
    case("Erf", [S], np.vectorize(math.erf)(S)),
    case("EuclideanNorm", [A, [1]], np.linalg.norm(A, axis=1)),
    case("ExpandDims", [A, -1], A[..., None]),
    case("FFT", [Z], np.fft.fft(Z)),
    case("FakeQuantWithMinMaxVars", [A, 0.0, 1.0], A),
    case("Fill", [[2, 3], np.float32(7)], np.full((2, 3), 7.0)),
    case("FloorDiv", [N, M], N // M),
    case("FusedDepthwiseConv2dNative", [IMAGE, KERNEL[..., :1], BIAS], (DEPTHWISE + BIAS).clip(0, 6),
         fused_ops=["BiasAdd", "Relu6"], num_args=1, **VALID),
    case("Gather", [A, np.int32([2, 0])], A[[2, 0]]),
    case("GatherNd", [A, np.int32([[2, 1], [0, 4]])], A[[2, 0], [1, 4]]),
    case("GatherV2", [A, np.int32([[1], [0], [4]]), 1], A[[0, 1, 2], [1, 0, 4]][:, None], batch_dims=1),
    case("Greater", [N, M], N > M),
    case("GreaterEqual", [N, M], N >= M),
    case("IFFT", [Z], np.fft.ifft(Z)),
    case("IRFFT", [np.fft.rfft(Z.real), [4]], Z.real),
    case("IdentityN", [A, N], A, N),
    case("Imag", [Z], Z.imag),
    case("ImageProjectiveTransformV3", [IMAGE[:1], np.float32([[1, 0, 1, 0, 1, 0, 0, 0]]), [4, 5], 0.0],
         IMAGE[:1, :, 1:],
         interpolation="NEAREST", fill_mode="CONSTANT"),
    case("LRN", [IMAGE], IMAGE / np.sqrt(2 + (IMAGE**2).sum(3, keepdims=True)), bias=2.0),
    case("LeakyRelu", [S], np.maximum(S, 0.25 * S), alpha=0.25),
    case("Less", [N, M], N < M),
    case("LessEqual", [N, M], N <= M),
    case("LinSpace", [1.0, 2.0, 5], np.linspace(1, 2, 5)),
    case("ListDiff", [N[0], M], [7, -7], [0, 1]),
    case("LogSoftmax", [A], np.log(SOFTMAX)),
    case("LogicalAnd", [P, Q], P & Q),
    case("LogicalNot", [P], ~P),
    case("LogicalOr", [P, Q], P | Q),
    case("LowerBound", [np.int32([[0, 3, 3, 9]]), np.int32([[3, 4]])], [[1, 3]]),
    case("MatMul", [A, B], A.T @ B, transpose_a=True),
    case("MatrixBandPart", [A, 1, -1], np.triu(A, -1)),
    case("MaxPool", [IMAGE], BLOCKS.max((2, 4)), **HALVING),
    case("MaxPool3D", [VOLUME], CUBES.max((2, 4, 6)), **HALVING_3D),
    case("MaxPoolWithArgmax", [A[None, :2, :2, None]], [[[[A[:2, :2].max()]]]], [[[[A[:2, :2].argmax()]]]], **HALVING),
    case("Maximum", [A, B], np.maximum(A, B)),
    case("Minimum", [A, B], np.minimum(A, B)),
    case("MirrorPad", [A, [[1, 0], [2, 2]]], np.pad(A, [(1, 0), (2, 2)], "reflect"), mode="REFLECT"),
    case("Mul", [A, B], A * B),
    case("Multinomial", [np.float32([[0, 99], [99, 0]]), 3], [[1] * 3, [0] * 3]),
    case("Neg", [A], -A),
    case("NonMaxSuppressionV2", [BOXES, SCORES, 3, 0.5], [1, 2]),
    case("NonMaxSuppressionV3", [BOXES, SCORES, 3, 0.5, 0.4], [1]),
    case("NonMaxSuppressionV4", [BOXES, SCORES, 3, 0.5, 0.0], [1, 2, 0], 2, pad_to_max_output_size=True),
    case("NonMaxSuppressionV5", [BOXES, SCORES, 3, 0.5, 0.0, 0.0], [1, 2], SCORES[1:]),
    case("NotEqual", [N, M], N != M),
    case("OneHot", [np.int32([2, 0]), 3, 5.0, 1.0], [[1.0, 1, 5], [5, 1, 1]], T="DT_FLOAT"),
    case("Ones", [[2]], [1, 1], T="DT_INT32"),
    case("OnesLike", [N], np.ones_like(N)),
    case("Pack", [A, B], np.stack([A, B], 1), axis=1),
    case("Pad", [A, [[1, 0], [0, 2]]], np.pad(A, [(1, 0), (0, 2)])),
    case("PadV2", [N, [[1, 1], [1, 1]], 8], np.pad(N, 1, constant_values=8)),
    case("Pow", [A, S], A**S),
    case("Prelu", [S, A[0]], np.where(S > 0, S, S * A[0])),
    case("RFFT", [A, [4]], np.fft.rfft(A, 4)),
    case("RaggedGather", [np.int32([0, 2, 5]), A[0], np.int32([1])], [0, 3], A[0, 2:], OUTPUT_RAGGED_RANK=1),
    case("RaggedGather", [np.int32([0, 2, 5]), A[0], np.int32(1)], A[0, 2:], OUTPUT_RAGGED_RANK=0),
    case("RaggedRange", [np.int32([0, 5]), np.int32([2, 8]), 1], [0, 2, 5], [0, 1, 5, 6, 7]),
    case("RaggedTensorToTensor", [[2, 2], M, 9, np.int32([0, 1, 3])], [[2, 9], [3, -4]],
         row_partition_types=["ROW_SPLITS"]),
    case("RandomUniformInt", [[3], 4, 5], [4, 4, 4]),
    case("Range", [np.int32(2), 9, 3], [2, 5, 8], Tidx="DT_INT32"),
    case("Rank", [A], 2),
    case("Real", [Z], Z.real),
    case("RealDiv", [A, B], A / B),
    case("Relu", [S], S.clip(0)),
    case("Relu6", [S * 20], (S * 20).clip(0, 6)),
    case("Reshape", [A, np.int32([-1, 3])], A.reshape(5, 3)),
    case("ResizeBilinear", [IMAGE, [2, 3]], BLOCKS.mean((2, 4)), half_pixel_centers=True),
    case("ResizeNearestNeighbor", [IMAGE, [8, 6]], IMAGE.repeat(2, 1)),
    case("Reverse", [A, [False, True]], A[:, ::-1]),
    case("ReverseV2", [A, [0]], A[::-1]),
    case("Rsqrt", [A], A**-0.5),
    case("ScatterNd", [np.int32([[1], [3], [1]]), M, [4]], [0, -2, 0, 3]),
    case("Select", [P[:, 0], A, B], np.where(P[:, :1], A, B)),
    case("SelectV2", [P[0], A, B], np.where(P[0], A, B)),
    case("Selu", [S], 1.050701 * np.where(S > 0, S, 1.6732632 * np.expm1(S))),
    case("Shape", [A], [3, 5]),
    case("ShapeN", [A, M], [3, 5], [3]),
    case("Sigmoid", [S], 1 / (1 + np.exp(-S))),
    case("Size", [A], 15),
    case("Slice", [A, [1, 2], [-1, 2]], A[1:, 2:4]),
    case("Softmax", [A], SOFTMAX),
    case("Softplus", [S], np.log1p(np.exp(S))),
    case("SpaceToBatchND", [A[:1], [2], [[0, 1]]], np.append(A[0], 0).reshape(3, 2).T),
    case("SparseFillEmptyRows", [np.int32([[1, 1]]), np.int32([4]), [2, 2], 9], [[0, 0], [1, 1]], [9, 4],
         [True, False], [1]),
    case("SparseReshape", [np.int32([[1, 2]]), [2, 3], [3, -1]], [[2, 1]], [3, 2]),
    case("SparseSegmentMean", [A, np.int32([0, 2]), np.int32([0, 0])], A[::2].mean(0, keepdims=True)),
    case("SparseSegmentSum", [A, np.int32([0, 2]), np.int32([0, 0])], A[::2].sum(0, keepdims=True)),
    case("SparseToDense", [np.int32([[0], [2]]), [3], np.int32([4, 5]), 9], [4, 9, 5]),
    case("Split", [0, A], *A[:, None], num_split=3),
    case("SplitV", [A, [2, -1], 1], A[:, :2], A[:, 2:], num_split=2),
    case("SquaredDifference", [A, B], S**2),
    case("Squeeze", [A[None, :, None]], A[None], squeeze_dims=[-2]),
    case("StridedSlice", [IMAGE, [1, 0, 0, 3], [2, 0, 0, 0], [1, 1, 1, -2]], IMAGE[1, ..., None, 3::-2],
         shrink_axis_mask=1, ellipsis_mask=2, new_axis_mask=4, end_mask=8),
    case("Sub", [A, B], S),
    case("TensorScatterUpdate", [M, np.int32([[1]]), np.int32([8])], [2, 8, -4]),
    case("Tile", [A, [2, 1]], np.tile(A, (2, 1))),
    case("TopKV2", [N, 2], [[7, 2], [5, 0]], [[0, 2], [1, 0]], sorted=True),
    case("Transpose", [A, [1, 0]], A.T),
    case("Unique", [np.int32([5, 2, 5])], [5, 2], [0, 1, 0]),
    case("UniqueV2", [np.int32([[5, 2, 5]]), [1]], [[5, 2]], [0, 1, 0]),
    case("Unpack", [N], *N.T, axis=1, num=3),
    case("UpperBound", [np.int32([[0, 3, 3, 9]]), np.int32([[3, 4]])], [[3, 3]]),
    case("Where", [P], np.argwhere(P)),
    case("Zeros", [[2]], [0.0, 0.0], T="DT_FLOAT"),
    case("ZerosLike", [A], A * 0),
    case("_FusedConv2D", [IMAGE, KERNEL, BIAS, BIAS], np.where((y := conv(IMAGE) + BIAS) > 0, y, y * BIAS),
         fused_ops=["BiasAdd", "Prelu"], num_args=2, **VALID),
    case("_FusedMatMul", [S, B, A[0, :3]], np.maximum(y := S @ B.T + A[0, :3], y / 2), transpose_b=True,
         fused_ops=["BiasAdd", "LeakyRelu"], leakyrelu_alpha=0.5, num_args=1),
]  # fmt: skip


def run_node(folder, op, inputs, count, attributes):
    graph = Graph()
    feed = {f"x{n}": narrowed(x) for n, x in enumerate(inputs) if isinstance(x, np.ndarray | np.generic)}
    for name, x in feed.items():
        graph.input(name, x.shape, x.dtype.name)
    node = graph.add(op, *(f"x{n}" if f"x{n}" in feed else x for n, x in enumerate(inputs)), **attributes)
    model = ts.load(graph.write(folder, *(f"{node}:{n}" for n in range(count))))
    return lambda: list(model.run(feed).values())


@pytest.mark.parametrize(("op", "inputs", "wanted", "attributes"), sample(CASES))
def test_op(op, inputs, wanted, attributes, backend, tmp_path):
    for got, want in zip(run_node(tmp_path, op, inputs, len(wanted), attributes)(), wanted, strict=True):
        assert_close(got, want)


@pytest.mark.parametrize(
    ("op", "mean", "deviation"),
    [("RandomUniform", 0.5, 0.289), ("RandomStandardNormal", 0, 1), ("TruncatedNormal", 0, 0.88)],
)
def test_random_ops_draw_afresh_unless_seeded(op, mean, deviation, backend, tmp_path):
    fresh, seeded = (run_node(tmp_path, op, [[10_000]], 1, {"seed": seed}) for seed in (0, 7))
    assert not np.array_equal(fresh(), fresh())
    assert np.array_equal(seeded(), seeded())
    assert (np.mean(seeded()), np.std(seeded())) == pytest.approx((mean, deviation), abs=0.04)
