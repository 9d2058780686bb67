"""What an op's definition works with: its inputs, and the forms its result can take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, NoReturn, TypeAlias

from twinshade.shared import dtypes
from twinshade.shared.dtypes import BOOL, INT32, DType
from twinshade.shared.errors import DTypeError, IndexingError
from twinshade.shared.expressions import indices, scalar
from twinshade.shared.expressions.expr import Expr, Index, Value, const, make, wrap
from twinshade.shared.expressions.loops import as_tuple
from twinshade.shared.expressions.simplify import cast, select
from twinshade.shared.formulas import Formula
from twinshade.shared.shapes import Shape
from twinshade.shared.sizes import formula_of, is_size

MAX_INPUTS = 7  # WebGPU guarantees eight storage buffers, and one is the output

Uniform: TypeAlias = Expr
"""Annotates a parameter that is one number, given at run time: changing it compiles nothing."""


class Slot(NamedTuple):
    """Which array a load reads: a position among the inputs of an op or of a kernel."""

    number: int
    dtype: DType


def load(source: Any, index: Sequence[Expr]) -> Expr:
    """An element of `source`, which is anything with a dtype. Out of range, it is harmless junk."""
    return make("load", dtypes.register(source.dtype), tuple(index), source, dtypes.bounds(source.dtype))


class Input:
    """An array as an op sees it: a shape, a dtype, and elements to read."""

    def __init__(self, slot: Slot, shape: Shape) -> None:
        self._slot = slot
        self.shape = shape
        self.dtype = slot.dtype
        self.ndim = len(shape)
        self.size = prod(shape)

    def __getitem__(self, index: Value | Sequence[Value]) -> Expr:
        """The element at an index. An index out of range, negative included, reads the nearest edge."""
        pairs = zip(self._index(index), self.shape, strict=True)
        return self._load([_clamped(i, n) for i, n in pairs])

    def get(self, index: Value | Sequence[Value], default: Value = 0) -> Expr:
        """The element at an index, or `default` where the index is out of range."""
        element = self._load(self._index(index))
        return select(self.contains(index), element, wrap(default, element.dtype))

    def contains(self, index: Value | Sequence[Value]) -> Expr:
        """Whether an index is in range."""
        inside = const(self.size > 0, BOOL)
        for i, n in zip(self._index(index), self.shape, strict=True):
            inside &= (i >= 0) & ((is_size(n) and _room(i, n).bounds[0] >= 0) or i < n)
        return inside

    def broadcast(self, index: Sequence[Expr]) -> Expr:
        """The element that broadcasting puts at an index of a larger shape."""
        own = index[len(index) - self.ndim :]
        return self[[0 if n == 1 else i for i, n in zip(own, self.shape, strict=True)]]

    def flat(self, number: Value) -> Expr:
        """The element with a row-major number, clamped into range."""
        inside = _clamped(wrap(number, INT32), max(self.size, 1))
        return self._load(indices.unravel(inside, self.shape))

    def __iter__(self) -> NoReturn:
        raise IndexingError("an op cannot iterate over an input; read x[i] for i in range(x.shape[0])")

    def _index(self, index: Value | Sequence[Value]) -> Index:
        given = as_tuple(index)
        if len(given) != self.ndim or any(i is None or i is ... or isinstance(i, slice) for i in given):
            wanted = ", ".join(f"i{axis}" for axis in range(self.ndim)) or "()"
            raise IndexingError(
                f"an input of shape {self.shape} takes {self.ndim} single indices, not {len(given)}: "
                f"{given}; write x[{wanted}]"
            )
        values = [wrap(i, INT32) for i in given]
        if any(i.dtype.kind == "f" for i in values):
            raise DTypeError("an index must be an integer; write floor(position).astype('int32')")
        return tuple(cast(i, INT32) for i in values)

    def _load(self, index: Sequence[Expr]) -> Expr:
        return load(self._slot, index) if self.size else const(0, dtypes.register(self.dtype))


def _room(i: Expr, n: Any) -> Formula:
    """How far an index stays below the last of `n`, at the least."""
    return formula_of(n - 1).plus(indices.extreme(i, greatest=True), -1)


def _clamped(i: Expr, n: Any) -> Expr:
    """Where a length seems to bound the index, a guard takes the place of the clamp, which would hide strides."""
    if not is_size(n):
        return scalar.clamp(i, 0, n - 1)
    low = i if indices.extreme(i, greatest=False).bounds[0] >= 0 else scalar.maximum(i, 0)
    room = _room(i, n)
    is_inside = room.bounds[0] >= 0 or (not i.data and n.scope.assume(room))
    return low if is_inside else scalar.minimum(low, n - 1)


@dataclass(frozen=True)
class Map:
    """A result whose element at an index is `element(*index)`."""

    shape: Sequence[int]
    dtype: Any
    element: Callable[..., Value]


@dataclass(frozen=True)
class Reduce:
    """A result whose element merges `term(index, k)` over every `k` in the box `extents`.

    A term is one value or a tuple of them, and `start` matches it. `merge(a, b)` must be associative
    and commutative, and leave `a` alone when `b` is `start`. `finish` turns the merged term into
    the element.
    """

    shape: Sequence[int]
    dtype: Any
    extents: Sequence[int]
    term: Callable[[Index, Index], Any]
    start: Any = 0
    merge: Callable[[Any, Any], Any] = lambda a, b: a + b
    finish: Callable[[Any], Value] = lambda merged: merged


@dataclass(frozen=True)
class Contraction:
    """A result whose element sums the product of the two `factors(index, k)` over the box `extents`.

    The batch, M and N groups follow from which axes each factor uses. It runs best when the last
    axes of the result belong to one factor alone.
    """

    shape: Sequence[int]
    dtype: Any
    extents: Sequence[int]
    factors: Callable[[Index, Index], Sequence[Expr]]


@dataclass(frozen=True)
class Update:
    """A map that differs from `target` only at `place(*index)`, for each index in `box`. So it can run in place.

    Where the places are distinct and in range, `written(*index)` may give their elements, without reading the target.
    """

    target: Input
    element: Callable[..., Value]
    box: Sequence[int]
    place: Callable[..., Sequence[Value]]
    written: Callable[..., Value] | None = None

    @property
    def shape(self) -> Shape:
        return self.target.shape

    @property
    def dtype(self) -> DType:
        return self.target.dtype


@dataclass(frozen=True)
class Scan:
    """A result whose element merges `term(*index)` with the terms before it along `axis`. It merges as in `Reduce`."""

    shape: Sequence[int]
    dtype: Any
    axis: int
    term: Callable[..., Any]
    start: Any
    merge: Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Sort:
    """The places along the last axis that put the int32 `key(*index)` in ascending order. Ties keep theirs."""

    shape: Sequence[int]
    key: Callable[..., Expr]
    dtype = INT32


@dataclass(frozen=True)
class Scatter:
    """A result whose element is `finish(merged, index)`, where the terms that come to it merge as in `Reduce`.

    The terms have the result's shape, but `count` along `axis`. `place(*index)` says where one goes along that axis,
    and drops it if that is negative.
    """

    shape: Sequence[int]
    dtype: Any
    axis: int
    count: int
    place: Callable[..., Expr]
    term: Callable[..., Any]
    start: Any
    merge: Callable[[Any, Any], Any]
    finish: Callable[[Any, Index], Value]


@dataclass(frozen=True)
class Spectrum:
    """The Fourier transform along `axis` of a signal whose two parts are `term(*index)`, with this `sign` of exponent.

    The first axis of `shape` is for the result's real and imaginary planes, and the terms' index lacks it. The
    size along `axis` must be a plain integer.
    """

    shape: Sequence[int]
    axis: int
    term: Callable[..., Sequence[Value]]
    sign: int
    dtype: DType


Form: TypeAlias = Map | Reduce | Contraction | Update | Scan | Sort | Scatter | Spectrum
