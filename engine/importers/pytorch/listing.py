"""A graph of ATen ops as plain data. Pickles of models hold these records, so their names and fields are kept."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from twinshade.importers.program import TensorInfo
from twinshade.shared.dtypes import HostArray

CHECKS = ("aten._assert_scalar.default",)  # they have no results, and every output waits for them
RECURRENT = ("rnn_tanh", "rnn_relu", "gru", "lstm")
STAND_INS = "twinshade"  # the namespace of ops that a trace has in place of ATen's of the same names


class Use(NamedTuple):
    """Stands for a value among a call's arguments. A number, such as a size, flows as a tensor of rank 0."""

    name: str
    is_number: bool = False


class Made(NamedTuple):
    """A call's result. `dtype` is PyTorch's name for it, or None for a number. `name` is empty if nothing uses it."""

    name: str
    dtype: str | None = None
    rank: int = 0


class Call(NamedTuple):
    """`op` is as "aten.add.Tensor". The arguments are those of its schema, with the defaults filled in."""

    name: str
    op: str
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]
    results: Sequence[Made]
    operand_dtypes: Sequence[str] = ()  # of its tensors, in order


class Listing(NamedTuple):
    """`outputs` gives the value of each output, by its name. Weights named in `bfloat16` were widened from that."""

    inputs: Sequence[TensorInfo]
    weights: Mapping[str, HostArray]
    calls: Sequence[Call]
    outputs: Mapping[str, str]
    bfloat16: Sequence[str] = ()


def packet_of(op: str) -> str:
    """An op's name without its overload."""
    return ".".join(op.split(".")[:2])
