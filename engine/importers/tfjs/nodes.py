"""TensorFlow's nodes, from the JSON form of their protobufs.

A node's first output has the node's name, and the others have `:1`, `:2` and so on after it.
"""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np

from twinshade.shared.dtypes import DType
from twinshade.shared.errors import ModelError, UnsupportedModelError

# TensorFlow's types, by name and by number, as TF.js holds them.
_DTYPES = {
    "float32": ("DT_FLOAT", 1, "DT_DOUBLE", 2, "DT_HALF", 19, "DT_BFLOAT16", 14),
    "int32": ("DT_INT32", 3, "DT_UINT8", 4, "DT_INT16", 5, "DT_INT8", 6, "DT_INT64", 9, "DT_UINT16", 17),
    "bool": ("DT_BOOL", 10),
    "complex64": ("DT_COMPLEX64", 8, "DT_COMPLEX128", 18),
}

# Inside a function, outputs go by name: `node:indices:0`. These are the ops that have more than one name.
_OUTPUT_NAMES = {
    "ListDiff": ("out", "idx"),
    "MaxPoolWithArgmax": ("output", "argmax"),
    "Merge": ("output", "value_index"),
    "NonMaxSuppressionV4": ("selected_indices", "valid_outputs"),
    "NonMaxSuppressionV5": ("selected_indices", "selected_scores", "valid_outputs"),
    "RaggedRange": ("rt_nested_splits", "rt_dense_values"),
    "SparseFillEmptyRows": ("output_indices", "output_values", "empty_row_indicator", "reverse_index_map"),
    "SparseReshape": ("output_indices", "output_shape"),
    "Switch": ("output_false", "output_true"),
    "TensorArrayConcatV3": ("value", "lengths"),
    "TensorArrayV3": ("handle", "flow"),
    "TensorListConcat": ("tensor", "lengths"),
    "TensorListConcatV2": ("tensor", "lengths"),
    "TensorListPopBack": ("output_handle", "tensor"),
    "TopKV2": ("values", "indices"),
    "Unique": ("y", "idx"),
    "UniqueV2": ("y", "idx"),
}
MAX_OUTPUTS = 2**16


@dataclass
class Node:
    name: str
    op: str
    inputs: list[str]
    controls: list[str]  # nodes that must run first
    attributes: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        if key not in self.attributes:
            raise ModelError(f"the attribute {key!r} is missing")
        return self.attributes[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self.attributes.get(key, default)

    def dtype(self, key: str, default: str = "DT_FLOAT") -> DType:
        name = self.get(key, default)
        dtype = dtype_named(name)
        if dtype is None:
            raise UnsupportedModelError(f"tensors of type {name} are not supported")
        return dtype

    def outputs(self, used: int) -> list[str]:
        """Their names, where the graph refers to the first `used` of them."""
        listed = self.get("num_split") or self.get("num") or len(_OUTPUT_NAMES.get(self.op, "1"))
        count = max(used, listed)
        if count > MAX_OUTPUTS:
            raise ModelError(f"it has {count:,} outputs; the limit is {MAX_OUTPUTS:,}")
        return [value_name(self.name, number) for number in range(count)]


def value_name(node: str, number: int) -> str:
    return f"{node}:{number}" if number else node


def maker_name(value: str) -> str:
    return value.partition(":")[0]


def output_number(value: str) -> int:
    return int(value.partition(":")[2] or 0)


def dtype_named(name: str | int) -> DType | None:
    return next((np.dtype(dtype) for dtype, names in _DTYPES.items() if name in names), None)


def parse_shape(shape: dict[str, Any] | None) -> tuple[int | None, ...] | None:
    if shape is None or shape.get("unknownRank"):
        return None
    sizes = (int(dim.get("size", 0)) for dim in shape.get("dim", ()))
    return tuple(None if n < 0 else n for n in sizes)


def parse_nodes(entries: list[dict[str, Any]]) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for entry in entries:
        name, given = entry["name"], entry.get("input") or []
        if name in nodes:
            raise ModelError(f"two nodes are named {name!r}")
        attributes = {key: _attribute(value) for key, value in (entry.get("attr") or {}).items() if value}
        controls = [maker_name(source[1:]) for source in given if source.startswith("^")]
        nodes[name] = Node(name, entry["op"], [s for s in given if not s.startswith("^")], controls, attributes)
    for node in nodes.values():
        node.inputs = [parse_reference(source, nodes) for source in node.inputs]
    return nodes


def parse_reference(reference: str, nodes: dict[str, Node]) -> str:
    """The name of the value that `node`, `node:1` or `node:output:1` refers to."""
    name, *rest = reference.split(":")
    number = int(rest.pop()) if rest and rest[-1].isdecimal() else 0
    if rest and name in nodes:
        node = nodes[name]
        if rest[0] in _OUTPUT_NAMES.get(node.op, ()):
            number += _OUTPUT_NAMES[node.op].index(rest[0])
        elif rest[0] == "output_dense_values":  # RaggedGather's, which follows a list
            number += node["OUTPUT_RAGGED_RANK"]
    return value_name(name, number)


def _text(encoded: str | list[int]) -> str:
    return (bytes(encoded) if isinstance(encoded, list) else base64.b64decode(encoded)).decode(errors="replace")


_FIELDS: dict[str, Any] = {
    "s": _text,
    "i": int,
    "f": float,
    "b": bool,
    "type": lambda name: name,
    "shape": parse_shape,
    "func": lambda function: function["name"],
}


def _attribute(value: dict[str, Any]) -> Any:
    if "list" in value:
        return [_FIELDS[field](item) for field, items in value["list"].items() if field in _FIELDS for item in items]
    return next((_FIELDS[field](item) for field, item in value.items() if field in _FIELDS), None)
