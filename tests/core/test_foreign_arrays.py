"""Arrays of other libraries, wherever ours are taken."""

import json

import ml_dtypes
import numpy as np
import pytest
from small_models import write_onnx

import twinshade as ts

VALUES = [1, 2, -1, 0.5]


class OlderProducer:
    """DLPack before its version 1, with no `__array__`."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class DeviceProducer(OlderProducer):
    def __dlpack__(self, *, dl_device=None, **options):
        if dl_device != (1, 0):
            raise BufferError("it is on a GPU")
        return self.array.__dlpack__(**options)


def torch():
    return pytest.importorskip("torch")


MAKERS = {
    "older": lambda: OlderProducer(np.float32(VALUES)),
    "device": lambda: DeviceProducer(np.float32(VALUES)),
    "bfloat16": lambda: torch().tensor(VALUES).bfloat16(),
    "float8": lambda: torch().tensor(VALUES).to(torch().float8_e4m3fn),
    "parameter": lambda: torch().nn.Parameter(torch().tensor(VALUES)),
    "bfloat16 parameter": lambda: torch().nn.Parameter(torch().tensor(VALUES).bfloat16()),
    "lazily negated": lambda: (torch().tensor(VALUES) * -1j).conj().imag,
}


@pytest.fixture(autouse=True)
def cpu():
    with ts.use_backend("cpu"):
        yield


@pytest.mark.parametrize("kind", MAKERS)
def test_they_are_taken_everywhere(kind, tmp_path):
    x = MAKERS[kind]()
    model = ts.load(write_onnx(tmp_path / "model.onnx", "g (float[4] x) => (float[4] y) { y = Identity(x) }"))
    results = ts.asarray(x), ts.from_dlpack(x), ts.add(x, 0), ts.asarray([[x], [x]])[1, 0], model(x)
    for got in (*results, model.run({"x": x})["y"]):
        np.testing.assert_array_equal(np.asarray(got), np.float32(VALUES), strict=True)
    ts.export(ts.exp, [x], tmp_path / "site")
    assert [each["shape"] for each in json.loads((tmp_path / "site/export.json").read_text())["inputs"]] == [[4]]


def test_a_tensor_is_copied_and_keeps_a_dtype_that_we_have():
    tensor = torch().ones(2, dtype=torch().float16)
    arrays = ts.asarray(tensor), ts.from_dlpack(tensor)
    tensor += 1
    assert [(x.dtype, x.tolist()) for x in arrays] == [(ts.float16, [1, 1])] * 2


@pytest.mark.parametrize(
    ("name", "dtype"), [("bfloat16", "float32"), ("float8_e5m2", "float32"), ("int4", "int8"), ("uint4", "uint8")]
)
def test_types_that_numpy_lacks_are_widened(name, dtype):
    x = ts.asarray(np.array([1, 6], getattr(ml_dtypes, name)))
    assert (x.dtype.name, x.tolist()) == (dtype, [1, 6])


def test_what_cannot_be_read_is_refused_with_the_cause():
    ones = torch().ones(2)
    for x, cause in [
        (ones.to_sparse(), "Sparse"),
        (ones.to("meta"), "meta"),
        (OlderProducer(ones.bfloat16()), "dtype"),
    ]:
        for take in (ts.asarray, ts.from_dlpack):
            with pytest.raises(ts.DTypeError, match=f"{take.__name__}: cannot read.*{cause}.*; give a dense"):
                take(x)
