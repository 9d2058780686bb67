"""Parsing a model without copying its weights.

Protobuf would copy each initializer's bytes twice: into the message, and out again. So they are cut out
of the file first, and stay views of it. Protobuf parses everything else.
"""

from twinshade.importers.files import Content, optional_import
from twinshade.importers.onnx.messages import proto
from twinshade.shared.errors import ModelError

DecodeError = optional_import("google.protobuf.message", "onnx", "loading an ONNX model").DecodeError
_VARINT, _SIZED = 0, 2  # wire types
_FIXED_SIZES = {1: 8, 5: 4}


def parse_model(content: Content) -> tuple[proto.ModelProto, list[tuple[proto.TensorProto, memoryview | None]]]:
    """The model without its main graph's initializers; and those, each beside its raw data."""
    initializers = []
    try:
        rest, graphs = _cut(memoryview(content), proto.ModelProto.GRAPH_FIELD_NUMBER)
        model = proto.ModelProto.FromString(rest)
        for graph in graphs:
            rest, tensors = _cut(graph, proto.GraphProto.INITIALIZER_FIELD_NUMBER)
            model.graph.MergeFromString(rest)
            for tensor in tensors:
                rest, raw = _cut(tensor, proto.TensorProto.RAW_DATA_FIELD_NUMBER)
                initializers.append((proto.TensorProto.FromString(rest), raw[-1] if raw else None))
    except (DecodeError, LookupError) as error:
        raise ModelError("the file is truncated or damaged, or is not an ONNX model; download it again") from error
    return model, initializers


def _cut(message: memoryview, number: int) -> tuple[bytes, list[memoryview]]:
    """The message without one field, and that field's values."""
    kept, values = [], []
    position = run_start = 0
    while position < len(message):
        tag, start = _varint(message, position)
        if tag & 7 == _SIZED:
            size, start = _varint(message, start)
            end = start + size
        else:
            end = _varint(message, start)[1] if tag & 7 == _VARINT else start + _FIXED_SIZES[tag & 7]
        if end > len(message) or not tag >> 3:
            raise DecodeError("a field has no number, or runs past the end")
        if tag == number << 3 | _SIZED:
            kept.append(message[run_start:position])
            values.append(message[start:end])
            run_start = end
        position = end
    return b"".join([*kept, message[run_start:]]), values


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    """The number at `position`, and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte = message[position]
        position += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, position
    raise DecodeError("a number is longer than ten bytes")
