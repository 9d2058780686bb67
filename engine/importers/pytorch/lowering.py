"""A lowering is a function that computes one ATen op with the public functions.

It takes the arguments of the op's schema, with sizes as integers or run-time lengths. Its results are converted to the
dtypes that PyTorch worked out. Some keyword-only parameters are filled if it has them: `dtype` and `rank` with
its first result's, `key` with a random key, and `used` with whether each result is needed.

`tensors` says how its tensors arrive:

    "device"    as arrays
    "promoted"  as arrays in the dtype of the result, or float32 if that is float16
    "lifted"    as arrays with at least one axis, since PyTorch lets a `dim` name the axis that a scalar lacks
    "either"    as arrays, or all as NumPy's if one has integers too wide for the device
    "values"    as they are, on the host or the device. So is a number that was computed on the device
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.pytorch.listing import packet_of
from twinshade.importers.registry import registered
from twinshade.importers.sized import tensor_of
from twinshade.importers.values import Value
from twinshade.shared.dtypes import FLOAT16, FLOAT32, DType
from twinshade.shared.errors import UnsupportedModelError
from twinshade.shared.sizes import Size

Function = TypeVar("Function", bound=Callable[..., Any])
Tensors = Literal["device", "promoted", "lifted", "either", "values"]

FILLED = ("dtype", "rank", "key", "used")


class Lowering(NamedTuple):
    function: Callable[..., Any]
    tensors: Tensors
    filled: tuple[str, ...]

    def takes(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> bool:
        """Whether it implements the overload that has these."""
        try:
            inspect.signature(self.function).bind(*arguments, **keywords, **dict.fromkeys(self.filled))
        except TypeError:
            return False
        return True


LOWERINGS: dict[str, Lowering] = {}


def lowers(names: str, tensors: Tensors = "device", namespace: str = "aten") -> Callable[[Function], Function]:
    """Register a lowering for each of `names`: all overloads of an op, as "add", or one, as "max.dim".

    An op that PyTorch defines only by other ops, such as `linear`, is kept whole only if its overload is named.
    """

    def register(function: Function) -> Function:
        parameters = inspect.signature(function).parameters.values()
        filled = tuple(p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.name in FILLED)
        for name in names.split():
            LOWERINGS[f"{namespace}.{name}"] = Lowering(function, tensors, filled)
        return function

    return register


def lower_all(table: Mapping[str, Callable[..., Any]], tensors: Tensors = "device", namespace: str = "aten") -> None:
    for names, function in table.items():
        lowers(names, tensors, namespace)(function)


def find_lowering(op: str) -> Lowering | None:
    return LOWERINGS.get(op) or LOWERINGS.get(packet_of(op))


def registered_for(op: str) -> Callable[..., Any] | None:
    """The user's function for it."""
    return registered("torch", op) or registered("torch", packet_of(op))


def numpy_dtype(name: str) -> DType:
    """What stands for one of PyTorch's dtypes."""
    return FLOAT32 if name == "bfloat16" else np.dtype(name)


def as_tensor(number: Any) -> Value:
    """A Python number or a size, as a tensor of rank 0 on the host."""
    return tensor_of([number], (), np.int64 if type(number) in (int, Size) else type(number))


def computed_in(x: Array, dtype: DType) -> Array:
    """`x` as an operand of arithmetic whose result has this dtype."""
    return ts.astype(x, FLOAT32 if dtype == FLOAT16 else dtype, copy=False)


def pulled_back(function: Callable[[Array], Array], x: Array, gradient: Array) -> Array:
    """For the ops of a backward graph: the gradient at `x`, by our own rules, from that at `function(x)`."""
    return ts.vjp(function, x)[1](gradient)[0]


def refuse(what: str) -> UnsupportedModelError:
    return UnsupportedModelError(f"{what} is not supported")
