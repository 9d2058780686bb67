"""ONNX's element types, tensors and declarations as NumPy's."""

from functools import partial
from math import prod

import numpy as np

from twinshade.functions.packing import FORMATS, from_bytes
from twinshade.importers.files import Files
from twinshade.importers.limits import MAX_HOST_ELEMENTS, check_shape
from twinshade.importers.onnx.messages import proto
from twinshade.importers.onnx.narrow import WIDENED
from twinshade.importers.program import TensorInfo
from twinshade.importers.values import stays_narrow
from twinshade.shared.dtypes import UINT8, UINT16, DType, HostArray
from twinshade.shared.errors import LimitError, ModelError, UnsupportedModelError

_NAMES = {number: name for name, number in proto.TensorProto.DataType.items()}
_PLAIN = {
    **{
        name.upper(): name
        for name in ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
    },
    **{"FLOAT16": "float16", "FLOAT": "float32", "DOUBLE": "float64"},
}
DTYPES = {number: np.dtype(_PLAIN[name]) for number, name in _NAMES.items() if name in _PLAIN}


def type_name(number: int) -> str:
    return _NAMES.get(number, f"type {number}").lower()


def read_tensor(tensor: proto.TensorProto, files: Files, raw: bytes | memoryview | None = None) -> HostArray:
    """`raw` is the tensor's raw data, where that was cut out of the message."""
    what = f"the tensor {tensor.name!r}"
    shape = check_shape(what, tensor.dims)
    if tensor.data_type not in DTYPES and tensor.data_type not in WIDENED:
        raise UnsupportedModelError(f"{what} holds {type_name(tensor.data_type)}, which is not supported")
    if tensor.data_location == proto.TensorProto.EXTERNAL:
        raw = _external_data(tensor, files)
    elif tensor.HasField("raw_data"):
        raw = tensor.raw_data
    if narrow := WIDENED.get(tensor.data_type):
        if raw is None:  # each listed number is an element's bits, or a byte of those that pack into one
            raw = _listed_data(tensor, UINT16 if narrow.bits == 16 else UINT8)
            narrow = narrow._replace(bits=8) if narrow.bits == 6 else narrow
        _check_length(tensor, raw, size := -(-prod(shape) * narrow.bits // 8))
        host = narrow.widen(raw, prod(shape)).reshape(shape)
        if narrow.name not in FORMATS:
            return host
        return stays_narrow(host, partial(from_bytes, np.frombuffer(raw, np.uint8, size), narrow.name, shape))
    dtype = DTYPES[tensor.data_type]
    raw = _listed_data(tensor, dtype) if raw is None else raw
    _check_length(tensor, raw, prod(shape) * dtype.itemsize)
    return np.frombuffer(raw, dtype, prod(shape)).reshape(shape)


def _check_length(tensor: proto.TensorProto, raw: bytes | memoryview, size: int) -> None:
    if len(raw) < size or (len(raw) > size and tensor.data_location != proto.TensorProto.EXTERNAL):
        raise ModelError(
            f"the tensor {tensor.name!r} of shape {tuple(tensor.dims)} needs {size:,} bytes, but has {len(raw):,}"
        )


def _listed_data(tensor: proto.TensorProto, dtype: DType) -> bytes:
    """The elements of a tensor that lists them as numbers. float16 is listed by its bits."""
    lists = tensor.float_data, tensor.double_data, tensor.int32_data, tensor.int64_data, tensor.uint64_data
    return np.array(max(lists, key=len)).astype(np.uint16 if dtype == np.float16 else dtype).tobytes()


def _external_data(tensor: proto.TensorProto, files: Files) -> memoryview:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    content = memoryview(files.beside(entries.get("location")))
    start = int(entries.get("offset", 0))
    end = start + int(entries["length"]) if "length" in entries else len(content)
    if not 0 <= start <= end <= len(content):
        raise ModelError(
            f"the weight file {entries['location']!r} is too short: it has {len(content):,} bytes, "
            f"but the tensor {tensor.name!r} lies at {start:,} to {end:,}"
        )
    return content[start:end]


def read_sparse_tensor(tensor: proto.SparseTensorProto, files: Files) -> HostArray:
    what = f"the sparse tensor {tensor.values.name!r}"
    shape = check_shape(what, tensor.dims)
    values, indices = read_tensor(tensor.values, files), read_tensor(tensor.indices, files)
    if prod(shape) > MAX_HOST_ELEMENTS + 1000 * values.size:
        raise LimitError(f"{what} has {values.size:,} values for the shape {shape}; the limit is 1 in 1,000")
    dense = np.zeros(shape, values.dtype)
    dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
    return dense


def element_dtype(declared: proto.TypeProto) -> DType | None:
    """That of a tensor, or of the tensors in a sequence or an optional value."""
    kind = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return element_dtype(getattr(declared, kind).elem_type)
    return DTYPES.get(declared.tensor_type.elem_type)


def read_info(value: proto.ValueInfoProto) -> TensorInfo:
    tensor = value.type.tensor_type
    shape = tuple(map(_read_size, tensor.shape.dim)) if tensor.HasField("shape") else None
    return TensorInfo(value.name, shape, DTYPES.get(tensor.elem_type))


def _read_size(size: proto.TensorShapeProto.Dimension) -> int | str | None:
    # Some converters write -1 for a size that may vary.
    return size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param or None
