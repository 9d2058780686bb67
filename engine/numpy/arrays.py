"""The array: a memory that others may share, and an outline that says which part of it this is."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Hashable, Iterator
from math import prod
from numbers import Number
from typing import Any, Self

import numpy as np

from twinshade.core.arrays import Array
from twinshade.core.handles import API_VERSIONS
from twinshade.core.trees import Holder
from twinshade.functions.shaping import stretch
from twinshade.numpy.chosen import Chosen
from twinshade.numpy.memory import Memory, Place
from twinshade.runtime.choice import Choice
from twinshade.shared.dtypes import DType, HostArray
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError
from twinshade.shared.shapes import Shape, option

__all__ = ["ndarray"]

xp: Any = sys.modules["twinshade.numpy"]  # the whole namespace, in which its modules call each other


def _method(name: str) -> Callable[..., Any]:
    def method(self: ndarray, *args: Any, **options: Any) -> Any:
        return getattr(xp, name)(self, *args, **options)

    method.__name__, method.__doc__ = name, f"As `{name}`."
    return method


def _defers_to(other: Any) -> bool:
    """Whether an operator is another type's to answer."""
    if isinstance(other, _OPERANDS):
        return False
    return getattr(other, "__array_ufunc__", True) is None or not hasattr(other, "__array__")


def _operator(name: str, reflected: bool = False) -> Callable[[ndarray, Any], Any]:
    def method(self: ndarray, other: Any) -> Any:
        function, args = getattr(xp, name), (other, self) if reflected else (self, other)
        if (found := function._quickly(args)) is not None:
            return found
        return NotImplemented if _defers_to(other) else function._generally(*args)

    return method


def _operators(name: str) -> tuple[Callable[[ndarray, Any], Any], ...]:
    def in_place(self: ndarray, other: Any) -> Any:
        return NotImplemented if type(self) is Scalar else getattr(xp, name)._into(self, (self, other))

    return _operator(name), _operator(name, reflected=True), in_place


def _equality(name: str, unlike: bool) -> Callable[[ndarray, Any], Any]:
    def method(self: ndarray, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return xp.full(self.shape, unlike) if self.ndim else np.bool(unlike)
        return NotImplemented if _defers_to(other) else getattr(xp, name)(self, other)

    return method


class ndarray(Holder):
    """An array on the device that behaves as NumPy's does."""

    __slots__ = ("__weakref__", "_base", "_drawn", "_is_frozen", "_is_whole", "_memory", "_place")
    __array_priority__ = 200
    __module__ = "twinshade.numpy"
    _base: ndarray | None
    _drawn: HostArray | None  # its outline, which most arrays never need
    _is_frozen: bool
    _is_whole: bool  # whether it is all of its memory's value, in that shape and dtype
    _memory: Memory
    _place: Place | None  # that of its outline, once it is needed

    def __new__(
        cls, shape: Any, dtype: Any = float, buffer: Any = None, offset: int = 0, strides: Any = None, order: Any = None
    ) -> Any:
        if cls is not ndarray:
            raise DTypeError("ndarray: subclasses are not supported; hold an array in an attribute instead")
        operands.refuse("ndarray", buffer=buffer is not None, offset=offset != 0, strides=strides is not None)
        return xp.zeros(shape, dtype, order or "C")

    def __class_getitem__(cls, parameters: Any) -> Any:
        return cls

    @classmethod
    def _of(cls, value: Array) -> Self:
        """Around a handle that nothing else holds."""
        self = object.__new__(cls)
        self._memory = Memory(value)
        self._drawn = self._base = self._place = None
        self._is_whole, self._is_frozen = True, False
        return self

    @classmethod
    def _chosen(cls, whole: Array, mask: Array) -> Self:
        self = cls._of(whole)
        self._memory = Chosen(whole, mask)
        return self

    @classmethod
    def _own(cls, value: Array, outline: HostArray | None = None) -> Self:
        self = cls._of(value.copy())
        if outline is not None:
            self._drawn = outline
            self._memory.lay_out(outline)
        return self

    @classmethod
    def _around(cls, leaf: Any) -> Any:
        if type(leaf) is not Array:
            return leaf
        return (ndarray if leaf.ndim else cls)._own(leaf)

    @property
    def _outline(self) -> HostArray:
        if self._drawn is None:
            self._drawn = np.empty(self.shape, self.dtype)
            self._drawn.flags.writeable = not self._is_frozen
            self._memory.lay_out(self._drawn)
        return self._drawn

    def _view(self, outline: HostArray) -> ndarray:
        if outline is self._drawn:
            return self
        view = object.__new__(ndarray)
        view._memory, view._drawn, view._base = self._memory, outline, self if self._base is None else self._base
        view._is_whole, view._is_frozen, view._place = False, self._is_frozen, None
        if type(self) is Scalar:
            return xp.array(view)
        return view

    def _locate(self) -> Place:
        self._place = self._memory.place_of(self._outline if self._drawn is None else self._drawn)
        return self._place

    def _held(self) -> Array:
        return self._memory.value if self._is_whole else (self._place or self._locate()).read(self._memory.value)

    def _watched(self) -> tuple[Array, Hashable]:
        if self._is_whole:
            return self._memory.value, None
        place = self._place or self._locate()
        return self._memory.value, (place.offset, place.shape, place.strides, place.dtype)

    def _freeze(self) -> None:
        self._is_frozen = True

    def _write(self, value: Array) -> None:
        """Replace every element, from an array of the same dtype that broadcasts to this shape."""
        if self._is_frozen:
            raise ArgumentError(
                "assignment destination is read-only: jit, grad and vmap give a function copies of its arguments, so "
                "the write would not reach the caller. Write to x.copy(), and return that"
            )
        if self._drawn is not None and not self._drawn.flags.writeable:
            raise ArgumentError("assignment destination is read-only; write to a copy")
        if self._is_whole:
            shape = self._memory.value._node.spec.shape
            self._memory.assign(value if value._node.spec.shape == shape else stretch("assignment", value, shape))
        else:
            self._memory.write(self._place or self._locate(), value)

    @property
    def shape(self) -> Shape:
        return self._memory.value.shape if self._drawn is None else self._drawn.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._outline.shape = operands.to_host(shape)
        self._is_whole, self._place = False, None

    @property
    def dtype(self) -> DType:
        return np.dtype(self._memory.value.dtype.type) if self._drawn is None else self._drawn.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> Shape:
        return self._outline.strides

    @property
    def flags(self) -> Any:
        return self._outline.flags

    def setflags(self, write: Any = None, align: Any = None, uic: Any = None) -> None:
        self._outline.setflags(write=write, align=align, uic=uic)

    @property
    def base(self) -> ndarray | None:
        return self._base

    @property
    def device(self) -> Choice:
        return self._memory.value.device

    def to_device(self, device: Any, /, *, stream: None = None) -> ndarray:
        return self._own(self._held().to_device(device, stream=stream))

    @property
    def T(self) -> ndarray:
        return self.transpose()

    @property
    def mT(self) -> ndarray:
        return xp.matrix_transpose(self)

    @property
    def real(self) -> ndarray:
        return self._like_self(self._view(self._outline.real))

    @real.setter
    def real(self, values: Any) -> None:
        self.real[...] = values

    @property
    def imag(self) -> ndarray:
        if self.dtype.kind == "c":
            return self._like_self(self._view(self._outline.imag))
        zeros = xp.zeros_like(self)
        zeros.setflags(write=False)
        return self._like_self(zeros)

    @imag.setter
    def imag(self, values: Any) -> None:
        self.imag[...] = values

    def _like_self(self, x: ndarray) -> ndarray:
        return x[()] if type(self) is Scalar and not x.ndim else x

    @property
    def flat(self) -> Any:
        return xp.flatiter(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        self.flat[:] = values

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        if api_version is not None:
            option("__array_namespace__", "api_version", api_version, API_VERSIONS)
        return xp

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        """A copy on the host. Where NumPy would have shared memory it is read-only, since a write would be lost."""
        host = self._held().__array__(dtype, copy)
        host.flags.writeable = bool(copy) or host.dtype != self.dtype or type(self) is Scalar
        return host

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if getattr(np, ufunc.__name__, None) is not ufunc:  # another library's, such as those of scipy.special
            return NotImplemented if method == "at" else xp.hosted.host_step(getattr(ufunc, method))(*inputs, **options)
        if ufunc.__name__ not in xp.__all__:
            return NotImplemented
        return getattr(getattr(xp, ufunc.__name__), method)(*inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        ours: Any = xp
        for name in (*function.__module__.split(".")[1:], function.__name__):
            ours = getattr(ours, name, None)
        if ours is None or ours is function or function.__module__.partition(".")[0] != "numpy":
            return NotImplemented
        return ours(*args, **options)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        return self._held().__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._memory.value.__dlpack_device__()

    def item(self, *index: Any) -> Any:
        if index:
            key = index[0] if len(index) == 1 else index
            return (self[key] if isinstance(key, tuple) else self.flat[key]).item()
        return self._held().item()

    def tolist(self) -> Any:
        return self._held().tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        return self.ravel(order).__array__().tobytes()

    def tofile(self, *args: Any, **options: Any) -> None:
        self.__array__().tofile(*args, **options)

    def _single(self) -> Array:
        if self.ndim:
            raise DTypeError(f"only an array of shape () is a Python number, and this has {self.shape}; use item()")
        return self._held()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ShapeError(f"the truth value of an array of shape {self.shape} is ambiguous; use any() or all()")
        return bool(self._held())

    def __float__(self) -> float:
        return float(self._single())

    def __int__(self) -> int:
        return int(self._single())

    def __complex__(self) -> complex:
        return complex(self._single())

    def __index__(self) -> int:
        return operator.index(self._held())

    def _shown(self, show: Callable[[Any], str]) -> str:
        held = self._held()
        if held._node.abstract:
            return f"array({'donated' if held._node.gone else 'traced'}, shape={self.shape}, dtype={self.dtype})"
        return show(held._values()[()] if type(self) is Scalar else held._values())

    def __repr__(self) -> str:
        return self._shown(repr)

    def __str__(self) -> str:
        return self._shown(str)

    def __format__(self, spec: str) -> str:
        return self._shown(lambda host: format(host, spec))

    def __reduce__(self) -> tuple[Any, ...]:
        return xp.asarray, (self.__array__(), None, "F" if self.flags.fnc else None)

    def __copy__(self, memo: Any = None) -> ndarray:
        return self.copy("K")

    __deepcopy__ = __copy__

    def __len__(self) -> int:
        if not self.ndim:
            raise DTypeError("len() of an array of shape (), which has no axis to count or iterate over")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool(xp.any(self == item))

    def __getitem__(self, key: Any) -> Any:
        return indexing.getitem(self, key)

    def __setitem__(self, key: Any, values: Any) -> None:
        indexing.setitem(self, key, values)

    def __pow__(self, other: Any) -> Any:
        """NumPy takes `** 2` for `square`, which gives bools another dtype than `power` does."""
        return xp.square(self) if type(other) is int and other == 2 and type(self) is ndarray else self._power(other)

    def copy(self, order: Any = "C") -> ndarray:
        return self._like_self(xp.array(self, order=order or "C"))

    def astype(
        self, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> ndarray:
        if not np.can_cast(self.dtype, np.dtype(dtype), casting):
            raise DTypeError(f"astype: cannot cast {self.dtype} to {np.dtype(dtype)} with casting={casting!r}")
        return self._like_self(xp.array(self, np.dtype(dtype), order=order, copy=True if copy else None))

    def view(self, dtype: Any = None, type: Any = None) -> ndarray:
        operands.refuse("view", type=type not in (None, ndarray, np.ndarray))
        if dtype is None or dtype is ndarray or dtype is np.ndarray:
            return self._view(self._outline.view())
        return self._like_self(self._view(self._outline.view(operands.supported(dtype).type)))

    def reshape(self, *shape: Any, order: Any = "C", copy: bool | None = None) -> ndarray:
        return xp.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        """Only to as many elements, since others may hold its memory."""
        self.shape = shape[0] if len(shape) == 1 else shape

    def transpose(self, *axes: Any) -> ndarray:
        return xp.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Any = "C") -> ndarray:
        return self.ravel(order).copy()

    def fill(self, value: Any) -> None:
        self[...] = xp.reshape(xp.asarray(value, self.dtype), ())

    def sort(self, axis: int = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> None:
        self[...] = xp.sort(self, operator.index(axis), kind, order, stable=stable)

    def partition(self, kth: Any, axis: int = -1, kind: Any = "introselect", order: Any = None) -> None:
        self[...] = xp.partition(self, kth, operator.index(axis), kind, order)

    def compress(self, condition: Any, axis: Any = None, out: Any = None) -> ndarray:
        return xp.compress(condition, self, axis, out)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> ndarray:
        return xp.clip(self, min, max, out, **options)

    def conj(self) -> ndarray:
        return xp.conjugate(self) if self.dtype.kind == "c" else self

    conjugate = conj
    all, any, argmax, argmin = map(_method, ("all", "any", "argmax", "argmin"))
    argpartition, argsort, choose, cumprod = map(_method, ("argpartition", "argsort", "choose", "cumprod"))
    cumsum, diagonal, dot, max, mean, min = map(_method, ("cumsum", "diagonal", "dot", "max", "mean", "min"))
    nonzero, prod, put, ravel, repeat, round = map(_method, ("nonzero", "prod", "put", "ravel", "repeat", "round"))
    searchsorted, squeeze, std, sum = map(_method, ("searchsorted", "squeeze", "std", "sum"))
    swapaxes, take, trace, var = map(_method, ("swapaxes", "take", "trace", "var"))

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    _power, __rpow__, __ipow__ = _operators("power")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __divmod__, __rdivmod__ = _operator("divmod"), _operator("divmod", reflected=True)
    __eq__, __ne__ = _equality("equal", False), _equality("not_equal", True)
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("less", "less_equal", "greater", "greater_equal"))
    __neg__, __pos__, __abs__, __invert__ = map(_method, ("negative", "positive", "absolute", "invert"))


class Scalar(ndarray):
    """What stands for one of NumPy's scalars. It stays on the device until Python needs it."""

    __slots__ = ()

    def __hash__(self) -> int:
        return hash(self.item())

    def __mul__(self, other: Any) -> Any:
        return NotImplemented if isinstance(other, list | tuple) else super().__mul__(other)  # Python repeats those

    def __rmul__(self, other: Any) -> Any:
        return NotImplemented if isinstance(other, list | tuple) else super().__rmul__(other)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item()) if digits is None else xp.round(self, digits)

    def __trunc__(self) -> int:
        return int(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (xp.asarray(self), ())

    def is_integer(self) -> bool:
        return float(self).is_integer()


Number.register(Scalar)
_OPERANDS = (ndarray, float, int, complex, list, tuple, range)

from twinshade.numpy import indexing, operands  # noqa: E402  (they build on this module)
