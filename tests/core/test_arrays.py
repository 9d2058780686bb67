"""The array as a NumPy user meets it: operators, dtypes, protocols and errors."""

import copy
import gc
import operator
import pickle

import numpy as np
import pytest
from support import assert_close

import twinshade as ts

DTYPES = [*list(ts.__array_namespace_info__().dtypes().values()), np.dtype("float16")]
OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift eq ne lt le gt ge"


@pytest.fixture(autouse=True)
def on_cpu():
    with ts.use_backend("cpu"):
        yield


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_take_numpy_and_python_on_either_side(name):
    apply, a, b = getattr(operator, name), np.int32([7, 2, 3]), np.int32([2, 2, 5])
    for other in (b, b.tolist(), np.int32(3), 3):
        for got, want in (
            (apply(ts.asarray(a), other), apply(a, other)),
            (apply(other, ts.asarray(a)), apply(other, a)),
        ):
            assert type(got) is ts.Array
            assert_close(got, want)


def test_operators_leave_foreign_objects_to_python():
    x = ts.asarray([1])
    assert operator.eq(x, None) is False
    with pytest.raises(TypeError, match="unsupported operand"):
        x + object()


@pytest.mark.parametrize("a", DTYPES, ids=str)
def test_promotion_is_numpys_in_32_bits(a):
    for other in (*(np.ones(1, b) for b in DTYPES), True, 1, 1.0, 1j):
        assert_close(ts.ones(1, a) * other, np.ones(1, a) * other)
        assert ts.result_type(a, other) == (ts.ones(1, a) * other).dtype


def test_python_floats_stay_weak_under_jit():
    assert ts.jit(lambda x, rate: x * (rate * 2 + 1))(ts.ones(2, ts.float16), 0.5).dtype == ts.float16


def test_64_bits_mean_32():
    assert [ts.zeros(1, t).dtype for t in (ts.float64, ts.int64, ts.uint64, ts.complex128, float, int)] == [
        *(ts.float32, ts.int32, ts.uint32, ts.complex64, ts.float32, ts.int32)
    ]
    assert ts.asarray(np.int64([-(2**31), 2**31 - 1])).tolist() == [-(2**31), 2**31 - 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda: ts.asarray(2**31),
        lambda: ts.asarray([2**70]),
        lambda: ts.asarray(np.int64([-(2**31) - 1])),
        lambda: ts.asarray(np.uint64([2**32])),
        lambda: ts.ones(1, ts.uint8) + 256,
        lambda: ts.full(1, 2**40),
        lambda: ts.arange(2**31 - 2, 2**31 + 2),
    ],
)
def test_an_integer_that_does_not_fit_raises(call):
    with pytest.raises(ts.RangeError, match="does not fit"):
        call()


def test_in_place_operators_change_the_array_and_not_its_copies():
    x = alias = ts.asarray([1, 2], ts.int8)
    copies = [x.copy(), +x, x.real, x.astype(ts.int8), ts.array(x), copy.copy(x), copy.deepcopy(x), ts.clip(x)]
    x += ts.asarray([127, 1], ts.int32)
    assert x is alias
    assert_close(x, np.int8([-128, 3]))
    assert [other.tolist() for other in copies] == [[1, 2]] * len(copies)


def test_a_refused_in_place_operator_loses_nothing():
    x = ts.asarray([1, 2])
    with pytest.raises(ts.DTypeError, match="float32 result cannot replace int32"):
        x /= 2
    with pytest.raises(ts.ShapeError, match=r"\(2, 2\) cannot replace \(2,\)"):
        x += ts.ones((2, 2), ts.int32)
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize(
    "name", ["sum", "prod", "mean", "var", "std", "max", "min", "all", "any", "argmax", "argmin", "cumsum"]
)
def test_numpys_functions_call_our_methods(name, rng):
    x = rng.normal(size=(2, 3)).astype(np.float32)
    got = getattr(np, name)(ts.asarray(x), axis=1)
    assert type(got) is ts.Array
    assert_close(got, getattr(np, name)(x, axis=1))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.reshape(3, 2).T.flatten(),
        lambda x: x.transpose(1, 0).dot(x.mT.swapaxes(0, 1)),
        lambda x: x.clip(max=0.5).round(1).ravel().repeat(2),
        lambda x: x.view(np.int32).view(np.uint32).view(np.float32),
        lambda x: x.argsort(1).take([2, 0], 1).sum(0),
        lambda x: x.diagonal() + x.trace() + x.nbytes,
        lambda x: np.exp(x) + np.reshape(x, (2, 3)) + np.clip(x, 0, 1) + np.round(x, 1),
    ],
)
def test_methods(call, rng):
    x = rng.normal(size=(2, 3)).astype(np.float32)
    assert_close(call(ts.asarray(x)), call(x))


def test_python_protocols():
    x = ts.asarray([[1, 2], [3, 4], [5, 6]])
    assert (len(x), [row.tolist() for row in x], 4 in x, 7 in x) == (3, x.tolist(), True, False)
    assert (float(x[0, 1]), complex(x[0, 0]), "abc"[x[0, 0]], f"{x.mean():.2f}") == (2.0, 1 + 0j, "b", "3.50")
    assert (round(x.mean()), round(x.mean() / 3, 2)) == (4, 1.17)
    assert_close(pickle.loads(pickle.dumps(x * 1j)), np.asarray(x) * 1j)
    with pytest.raises(TypeError, match="no axis"):
        iter(x.sum())


def test_unpickled_numpy_arrays_are_like_any_other(backend):
    assert (~ts.asarray(pickle.loads(pickle.dumps(np.array([True, False]))))).tolist() == [False, True]


def test_repr():
    assert repr(ts.zeros((0, 2))) == "Array([], shape=(0, 2), dtype=float32)"
    assert repr(ts.arange(2000)).endswith("1999], shape=(2000,), dtype=int32)")
    assert str(ts.arange(3)) == "[0 1 2]"
    seen = []
    ts.jit(lambda x: seen.append(str(x)) or x)(ts.ones(2))
    assert seen == ["Array(traced, shape=(2,), dtype=float32)"]


def test_lists_of_arrays_stay_on_the_device():
    assert ts.jit(lambda x: ts.asarray([[x, 2], [3, x * 4]]))(ts.asarray(1.0)).tolist() == [[1, 2], [3, 4]]


def test_dlpack_goes_both_ways(backend):
    values = np.float32([[1, 2, 3], [4, 5, 6]])
    assert_close(np.from_dlpack(ts.from_dlpack(values.T) * 2), values.T * 2)


def test_devices(gpu):
    x = ts.ones(2, device="cpu")
    moved = x.to_device(gpu)
    assert (str(x.device), str(moved.device), moved.tolist()) == ("cpu", gpu, [1, 1])
    assert ts.asarray([1], device=x.device).device == x.device
    assert x.__array_namespace__(api_version="2023.12") is ts


def test_all_nan_has_no_place(backend):
    x = np.float32([[np.nan, np.nan], [np.nan, -np.inf]])
    assert ts.nanargmax(x, 1).tolist() == ts.nanargmin(x, 1).tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ts.ones(2) + ts.ones(3), ts.ShapeError, r"add: shapes \(2,\) and \(3,\)"),
        (lambda: ts.ones(2) & 1, ts.DTypeError, "bitwise_and: float32"),
        (lambda: -ts.ones(2, bool), ts.DTypeError, "negative: bool"),
        (lambda: ts.floor([1j]), ts.DTypeError, "floor: complex64"),
        (lambda: ts.astype([1j], float), ts.DTypeError, "astype: complex64"),
        (lambda: ts.arange(3) ** -1, ts.ArgumentError, "pow: integers"),
        (lambda: ts.sum(ts.ones(2), axis=1), ts.AxisError, "sum: axis 1"),
        (lambda: ts.max(ts.ones((2, 0)), axis=1), ts.ShapeError, "max: shape"),
        (lambda: ts.argmax([]), ts.ShapeError, "argmax: shape"),
        (lambda: ts.argmax([[1]], axis=(0, 1)), ts.ArgumentError, "argmax: axis"),
        (lambda: ts.arange(0, 1, 0), ts.ArgumentError, "arange: step"),
        (lambda: ts.arange(1e12), ts.LimitError, "arange: shape"),
        (lambda: ts.zeros(-1), ts.ShapeError, "zeros: shape"),
        (lambda: ts.zeros(1, device="tpu"), ts.UnknownBackendError, "tpu"),
        (lambda: ts.full(2, [1, 2, 3]), ts.ShapeError, "full: shapes"),
        (lambda: ts.asarray("text"), ts.DTypeError, "asarray"),
        (lambda: ts.asarray([[1], [1, 2]]), ts.ShapeError, "not rectangular"),
        (lambda: ts.asarray([1], copy=False), ts.ArgumentError, "copy=False"),
        (lambda: bool(ts.ones(2)), ts.ShapeError, "any"),
        (lambda: ts.ones(2).sum(out=np.ones(())), ts.ArgumentError, "sum: out"),
        (lambda: ts.quantile([1], 2), ts.ArgumentError, "quantile: q"),
    ],
)
def test_bad_input_raises_at_the_call(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize(
    ("args", "options"),
    [(((2, 3),), {"dtype": float}), ((3, "f4", None, 0), {}), ((), {"shape": 2, "order": "F"}), (([1.0],), {})],
)
def test_the_class_says_how_to_make_an_array(args, options, monkeypatch):
    unraisable = []
    monkeypatch.setattr("sys.unraisablehook", unraisable.append)
    with pytest.raises(ts.DTypeError, match=r"empty\(shape, dtype\) or asarray"):
        ts.ndarray(*args, **options)
    gc.collect()
    assert not unraisable
    assert isinstance(ts.ones(2), ts.ndarray)
