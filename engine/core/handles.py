"""The array: a mutable handle to an immutable node. Its methods only forward to the public functions."""

from __future__ import annotations

import itertools
import operator
import sys
import weakref
from collections.abc import Callable, Iterator
from math import prod
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from twinshade.core import context, trees
from twinshade.core.decisions import SMALL
from twinshade.core.evaluation import evaluate, read
from twinshade.core.graph import Node
from twinshade.core.lost_writes import Notes
from twinshade.runtime.choice import Choice, current_choice
from twinshade.runtime.placement import Device, placed
from twinshade.runtime.runtime import Runtime
from twinshade.shared import dtypes
from twinshade.shared.dtypes import DType, HostArray
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError, TraceError
from twinshade.shared.shapes import Shape, option
from twinshade.shared.sizes import Size

ArrayLike: TypeAlias = Any  # an Array, or whatever `asarray` takes

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_DLPACK_HOST = (1, 0)  # kDLCPU, and its only device

# A loop that is cut at its assignments repeats a few plans; cut anywhere, it makes one for each op in its body.
# On lavapipe, 300 Euler steps took 3.8 s without this, 1.0 s with a depth of 64, and 0.6 s with 24.
_MAX_ASSIGNED_DEPTH = 24
# Steps that differ at random, as the rows of a sparse matrix do, come in few kinds, but a chain of them never repeats.
_MOST_NEW_PLANS = 32  # cuts in a row that each need one. After those, an array is computed at each assignment

births = itertools.count(1)


def _forward(name: str) -> Callable[..., Array]:
    """The method that calls a public function. NumPy's functions call it too, with `out=None`."""

    def method(self: Array, *args: Any, out: None = None, **options: Any) -> Array:
        if out is not None:
            raise ArgumentError(f"{name}: out is not supported; assign the result instead")
        return getattr(functions, name)(self, *args, **options)

    method.__name__, method.__doc__ = name, f"As `twinshade.{name}`."
    return method


def _operator(name: str, reflected: bool = False) -> Callable[[Array, ArrayLike], Array]:
    def method(self: Array, other: ArrayLike) -> Array:
        if type(other) not in _COMMON_OPERANDS and not _is_array_like(other):
            return NotImplemented
        function = getattr(functions, name)
        result = function(other, self) if reflected else function(self, other)
        if self._node.weak and _is_weak(other) and type(result) is Array and result.dtype.kind in "if":
            result._node.weak = True  # traced Python numbers make a Python number, as they do untraced
        return result

    return method


def _unary(name: str) -> Callable[[Array], Array]:
    def method(self: Array) -> Array:
        result = getattr(functions, name)(self)
        result._node.weak |= self._node.weak
        return result

    return method


def _is_weak(value: Any) -> bool:
    return value._node.weak if type(value) is Array else type(value) in (int, float, Size)


def _is_array_like(value: Any) -> bool:
    if isinstance(value, trees.Holder):  # its own operators keep its width
        return False
    return isinstance(value, Number | list | tuple | range) or hasattr(value, "__array__")


def _in_place(name: str) -> Callable[[Array, ArrayLike], Array]:
    def method(self: Array, other: ArrayLike) -> Array:
        node = self._node
        if node.abstract and (node.weak or (isinstance(other, trees.Holder) and not node.spec.shape)):
            return NotImplemented  # it stands for a Python number, so Python binds the name to a new one
        result = getattr(functions, name)(self, other)
        if result.shape != self.shape:
            raise ShapeError(f"{name}: a result of shape {result.shape} cannot replace {self.shape}; assign it instead")
        if result.dtype is not self.dtype:
            if not np.can_cast(result.dtype, self.dtype, "same_kind"):
                raise DTypeError(f"{name}: a {result.dtype} result cannot replace {self.dtype}; assign it instead")
            result = result.astype(self.dtype)
        self._assign(result)
        return self

    return method


def _operators(name: str) -> tuple[Callable[[Array, ArrayLike], Array], ...]:
    return _operator(name), _operator(name, reflected=True), _in_place(name)


class Array:
    """A lazy array. Make one with `asarray`, and read it with `np.asarray`."""

    __slots__ = ("__weakref__", "_born", "_imag", "_new_plans", "_node", "_notes")
    __array_priority__ = 100  # so that NumPy's operators defer to ours

    def __init__(self, node: Node | None = None, imag: Node | None = None, *_: Any, **__: Any) -> None:
        """A complex array has a second node for its imaginary plane."""
        if type(node) is not Node:
            raise DTypeError("ndarray: the class is only for isinstance; use empty(shape, dtype) or asarray(data)")
        self._node, self._imag, self._born = node, imag, next(births)
        self._notes: Notes | None = None
        self._new_plans = 0
        node.handles += 1

    def __del__(self) -> None:
        try:
            self._node.handles -= 1
        except AttributeError:  # __init__ refused its arguments
            return
        if self._notes is not None:
            self._notes.dropped(self._node)

    def _assign(self, other: Array) -> None:
        if self._born < context.current().sealed:
            raise TraceError(
                f"an array of shape {self.shape} is assigned to inside a loop, a branch or vmap, but was made outside. "
                "The function is traced once, however often it runs, so pass the array in and return the new value"
            )
        other._read()
        self._become(other._node, other._imag)

    def _become(self, node: Node, imag: Node | None) -> None:
        self._rebind(node, imag)
        if self._new_plans >= _MOST_NEW_PLANS:
            compute_early(self)
        elif node.depth > _MAX_ASSIGNED_DEPTH:
            before = Runtime.plans_made
            compute_early(self)
            self._new_plans = self._new_plans + 1 if Runtime.plans_made > before else 0
        if self._notes is not None:
            self._notes.assigned(self._node)

    def _rebind(self, node: Node, imag: Node | None = None) -> None:
        node.handles += 1
        self._node.handles -= 1
        self._node, self._imag = node, imag

    def _read(self) -> None:
        """Note a use of the value other than by an op."""
        if self._notes is not None:
            self._notes.unread = None
        if (used := context.current().used) is not None:
            used[id(self)] = self

    @property
    def _planes(self) -> tuple[Node, ...]:
        if self._notes is not None:
            self._notes.unread = None
        return (self._node,) if self._imag is None else (self._node, self._imag)

    @property
    def shape(self) -> Shape:
        return self._node.spec.shape

    @property
    def dtype(self) -> DType:
        return self._node.spec.dtype if self._imag is None else dtypes.complex_of(self._node.spec.dtype)

    @property
    def ndim(self) -> int:
        return len(self._node.spec.shape)

    @property
    def size(self) -> int:
        return prod(self._node.spec.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def device(self) -> Choice:
        """The backend that computes it. Data that no op has touched yet counts as on the current one."""
        return self._node.choice or current_choice()

    def to_device(self, device: Device, /, *, stream: None = None) -> Array:
        """A copy on another backend. Later ops still run on the backend under which they are called."""
        if stream is not None:
            raise ArgumentError(f"to_device: there are no streams, so {stream!r} means nothing; leave it out")
        with placed(device):
            return self.copy() if self._node.choice is current_choice() else functions.full_like(self, self)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        if api_version is not None:
            option("__array_namespace__", "api_version", api_version, API_VERSIONS)
        return sys.modules["twinshade"]

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """A copy in host memory, since neither WebGPU nor WebGL lends out its own."""
        if copy is False:
            raise BufferError("__dlpack__: exporting an array always copies it; leave out copy=False")
        return self.__array__().__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_HOST

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ArgumentError("asarray: reading an array from its device always copies; leave out copy=False")
        for tape in context.current().tapes:
            tape.check_readable(self)
        return self._values() if dtype is None else self._values().astype(dtype, copy=False)

    def _values(self) -> HostArray:
        """The elements, for uses that no gradient could pass through anyway, such as printing and branching."""
        self._read()
        if self._imag is None:
            return read(self._node).view(self.dtype.type)  # a wide dtype's own object stays within the engine
        evaluate(self._planes)
        values = np.empty(self.shape, self.dtype.type)
        values.real, values.imag = read(self._node), read(self._imag)
        return values

    def _single(self, op: str) -> Array:
        if self.size != 1:
            raise ShapeError(f"{op}: an array of shape {self.shape} is not one value; use any(), all() or an index")
        return self

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self._single("item").__array__().item()

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self.__array__().tolist()

    def __bool__(self) -> bool:
        return bool(self._single("bool")._values().item())

    def __float__(self) -> float:
        return float(self._single("float").item())

    def __int__(self) -> int:
        return int(self._single("int")._values().item())

    def __complex__(self) -> complex:
        return complex(self._single("complex").item())

    def __round__(self, digits: int | None = None) -> float:
        return round(self.item(), digits)

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise DTypeError(f"index: an array of {self.dtype} with shape {self.shape} is not one integer")
        return int(self)

    def __repr__(self) -> str:
        if any(node.abstract for node in self._planes):
            return f"Array({'donated' if self._node.gone else 'traced'}, shape={self.shape}, dtype={self.dtype})"
        text = np.array2string(self._values(), separator=", ", prefix="Array(")
        shape = f", shape={self.shape}" if "..." in text or (self.ndim > 1 and not self.size) else ""
        return f"Array({text}{shape}, dtype={self.dtype})"

    def __str__(self) -> str:
        return repr(self) if any(node.abstract for node in self._planes) else str(self._values())

    def __format__(self, spec: str) -> str:
        return format(self._values(), spec) if spec else str(self)

    def copy(self) -> Array:
        """An array that assignments to this one do not change. It costs nothing."""
        self._read()
        return Array(self._node, self._imag)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Array:
        return self.copy()

    def __len__(self) -> int:
        if not self.ndim:
            raise DTypeError("len: an array of shape () has no axis to count or iterate over; use item()")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: ArrayLike) -> bool:
        return bool(functions.any(self == value))

    def __getitem__(self, key: Any) -> Array:
        return functions.indexing.getitem(self, key)

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        self._assign(functions.indexing.setitem(self, key, value))

    @property
    def T(self) -> Array:
        """The array with its axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Array:
        """The array with its last two axes swapped."""
        return functions.matrix_transpose(self)

    @property
    def real(self) -> Array:
        return functions.real(self)

    @property
    def imag(self) -> Array:
        return functions.imag(self)

    def reshape(self, *shape: Any) -> Array:
        """As `twinshade.reshape`. The sizes may be given one by one."""
        return functions.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Array:
        """As `twinshade.permute_dims`. The axes may be given one by one, and are reversed if left out."""
        order = axes[0] if len(axes) == 1 else axes or None
        return functions.permute_dims(self, tuple(range(self.ndim))[::-1] if order is None else order)

    def flatten(self) -> Array:
        """The elements along one axis."""
        return self.reshape(self.size).copy()

    def view(self, dtype: Any) -> Array:
        """The same bits as another dtype of the same size. Unlike NumPy's, it is a copy."""
        return functions.promotion.reinterpret(self, dtypes.canonical(dtype, "view"))

    def sort(self, axis: int = -1, **options: Any) -> None:
        """Sort in place."""
        self._assign(functions.sort(self, axis=axis, **options))

    def fill(self, value: ArrayLike) -> None:
        """Set every element."""
        self._assign(functions.full_like(self, value))

    all = _forward("all")
    any = _forward("any")
    argmax = _forward("argmax")
    argmin = _forward("argmin")
    argsort = _forward("argsort")
    astype = _forward("astype")
    clip = _forward("clip")
    conj = _forward("conj")
    cumprod = _forward("cumprod")
    cumsum = _forward("cumsum")
    diagonal = _forward("diagonal")
    dot = _forward("dot")
    max = _forward("max")
    mean = _forward("mean")
    min = _forward("min")
    nonzero = _forward("nonzero")
    prod = _forward("prod")
    ravel = _forward("ravel")
    repeat = _forward("repeat")
    round = _forward("round")
    searchsorted = _forward("searchsorted")
    squeeze = _forward("squeeze")
    std = _forward("std")
    sum = _forward("sum")
    swapaxes = _forward("swapaxes")
    take = _forward("take")
    trace = _forward("trace")
    var = _forward("var")
    conjugate = conj

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __divmod__, __rdivmod__ = _operator("divmod"), _operator("divmod", reflected=True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("abs"), _unary("bitwise_invert")


_COMMON_OPERANDS = frozenset((Array, float, int))


def as_view(x: Array, part: Array) -> Array:
    """`part`, a new array, noted as one that in NumPy would share its memory with `x`."""
    part._notes = Notes((x._notes and x._notes.base) or weakref.ref(x))
    return part


def compute_early(x: Array) -> None:
    """End a plan at `x`, if it is small or an update, and not traced. Steps that repeat then share one short plan."""
    if not (context.current().tracing or any(node.abstract for node in x._planes)):
        source = x._node.source
        if x.size <= SMALL or (source is not None and source[0].region is not None):
            evaluate(x._planes)


from twinshade import functions  # noqa: E402  (the methods forward to them, and they build on this module)
