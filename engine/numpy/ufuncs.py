"""What a ufunc does. NumPy's own picks the loop, and so every dtype; a function of the engine computes it."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import twinshade as ts
from twinshade.core.arrays import Array, scalar_node
from twinshade.core.context import PLAIN, current
from twinshade.core.recipes import Recipe, follow, traced
from twinshade.functions.shaping import stretch
from twinshade.numpy import indexing
from twinshade.numpy.arrays import Scalar, ndarray, xp
from twinshade.numpy.chosen import Chosen, overwrite, whole_under
from twinshade.numpy.hosted import host_step
from twinshade.numpy.operands import (
    NUMBERS,
    UNSET,
    array_of,
    axes_of,
    cast,
    has_own_rules,
    number_type,
    refuse,
    result,
    supported,
    target,
    tiny,
    value,
    wrap,
)
from twinshade.numpy.planes import traced_by_planes
from twinshade.shared import dtypes
from twinshade.shared.definitions.op import Spec
from twinshade.shared.dtypes import BOOL, INT32, DType, HostArray
from twinshade.shared.errors import ArgumentError, DTypeError, IndexingError, RangeError
from twinshade.shared.sizes import Size

__all__ = ["ufunc"]

_WEAK = frozenset((int, float, complex))
_POWERS = (np.power, np.float_power)  # which know shorter ways for some exponents
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_REDUCTIONS = {"add": ts.sum, "multiply": ts.prod, "logical_and": ts.all, "logical_or": ts.any}
_REAL_REDUCTIONS = _REDUCTIONS | {"maximum": ts.max, "minimum": ts.min, "fmax": ts.nanmax, "fmin": ts.nanmin}
_SCANS = {"add": ts.cumsum, "multiply": ts.cumprod}
_SCATTERS = {"add": "add", "multiply": "multiply", "maximum": "max", "minimum": "min"}
_ASSOCIATIVE = {
    *(*_REAL_REDUCTIONS, "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("gcd", "lcm", "hypot", "logaddexp", "logaddexp2"),
}


@lru_cache(maxsize=4096, typed=True)  # by type, since a dtype equals the Python type that it is the default for
def _loop(own: np.ufunc, *kinds: Any, signature: Any = None, casting: Any = "same_kind") -> tuple[DType, ...]:
    options = {"casting": casting} | ({} if signature is None else {"signature": signature})
    return tuple(map(supported, own.resolve_dtypes(kinds, **options)))


@lru_cache(maxsize=8192)
def _recipe(function: "ufunc", *kinds: Any) -> tuple[Recipe, list[tuple[int, int, DType]]] | None:
    """For operands that are each a spec, and None if it is complex; a number's type; or a type and an exponent.

    The recipe takes the arrays and then the numbers, for which the list has their positions, parts and dtypes.
    None for what needs more than a cast, such as comparing uint64 with a signed dtype.
    """
    own = function._own
    operands: list[Any] = []
    for kind in kinds:
        if kind is None:
            operands[-1] = dtypes.complex_of(operands[-1])
        elif type(kind) is Spec or type(kind) is tuple:
            operands.append(kind.dtype if type(kind) is Spec else kind[0])
        elif kind in _WEAK or (issubclass(kind, np.number) and kind is not np.timedelta64):
            operands.append(kind if kind in _WEAK else supported(kind))
        else:
            return None
    letters = {(x.kind, x.itemsize) for x in operands if isinstance(x, np.dtype)}
    is_mixed = ("u", 8) in letters and any(letter == "i" for letter, _ in letters)
    specs = [kind for kind in kinds if kind is None or type(kind) is Spec]
    if len(operands) != own.nin or own.nout > 1 or (own in _COMPARISONS and is_mixed) or not specs:
        return None
    loop, given = _loop(own, *operands, None), [kind for kind in kinds if kind is not None]
    order = [n for n, kind in enumerate(given) if type(kind) is Spec]
    numbers = []
    for n in [n for n, kind in enumerate(given) if isinstance(kind, type)]:
        parts = 1 + (loop[n].kind == "c")
        dtype = dtypes.floating(loop[n]) if parts > 1 else loop[n]
        order.append(n)
        specs += [Spec((), dtype), None][:parts]
        numbers += [(n, part, dtype) for part in range(parts)]
    exponent = given[-1][1:] if type(given[-1]) is tuple else ()
    options, is_complex = (function._function, loop, tuple(order), *exponent), loop[0].kind == "c" and not own.signature
    recipe = (partial(traced_by_planes, own.__name__) if is_complex else traced)(_computed, options, specs)
    return recipe and (recipe, numbers)


def _computed(options: tuple[Any, ...], *arrays: Array) -> Array:
    """The options are a function, its loop and each array's position. They may end with an exponent."""
    function, loop, order, *exponent = options
    return cast(function(*(cast(arrays[order.index(n)], loop[n]) for n in sorted(order)), *exponent), loop[-1])


def _kind(x: Any) -> Any:
    if type(x) in NUMBERS:
        return int if type(x) is Size else type(x)
    return number_type(x) if type(x) is Array and x._node.weak else x.dtype


def _only(out: Any) -> Any:
    return out[0] if isinstance(out, tuple) else out


def is_turned(x: Any) -> bool:
    """Whether its axes lie in memory in another order than their own."""
    return type(x) is ndarray and x._drawn is not None and (x._place or x._locate()).is_turned


def _outline(inputs: Sequence[Any], x: Array, order: Any) -> HostArray | None:
    """A result follows its operands' layout, which decides whether its own reshapes are views."""
    if order == "C" or (order == "K" and not any(map(is_turned, inputs))):
        return None
    outlines: list[Any] = [operand._outline for operand in inputs if isinstance(operand, ndarray)]
    kinds = [*(outline.dtype for outline in outlines), x.dtype.type]
    made = np.nditer([*outlines, None], ["zerosize_ok"], None, kinds, order, itershape=x.shape)
    return made.operands[-1]


class ufunc:
    """A function of elements, with the arguments and methods of NumPy's of the same name."""

    __module__ = "twinshade.numpy"  # where a pickle finds each by its name

    def __init__(self, own: np.ufunc, function: Callable[..., Any]) -> None:
        self._own, self._function, self.__name__ = own, function, own.__name__
        self.nin, self.nout, self.nargs, self.identity = own.nin, own.nout, own.nargs, own.identity
        self.signature, self.types, self.resolve_dtypes = own.signature, own.types, own.resolve_dtypes
        self._is_power = own in _POWERS

    def __repr__(self) -> str:
        return repr(self._own)

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not options:
            if len(args) == self.nargs and self.nout == 1 and type(args[-1]) is ndarray:
                return self._into(args[-1], args[:-1])
            if (found := self._quickly(args)) is not None:
                return found
        elif len(args) == self.nin and options.keys() == {"out"}:
            return self._into(options["out"], args)
        return self._generally(*args, **options)

    def _into(self, out: Any, args: Sequence[Any]) -> Any:
        found = self._quickly(args) if type(out) is ndarray else None
        if found is None:
            return self._generally(*args, out=out)
        if overwrite(out._memory, found._memory):
            return out
        if found.shape != out.shape or found.dtype != out.dtype:
            return self._generally(*args, out=out)
        out._write(found._memory.value)
        return out

    def _generally(self, *args: Any, **options: Any) -> Any:
        return (host_step(self._own) if any(map(has_own_rules, args)) else self._call)(*args, **options)

    def _quickly(self, args: Sequence[Any]) -> ndarray | None:
        """The result by a recipe, for the usual operands: our arrays, and numbers. None for any others."""
        if current() is not PLAIN:
            return None
        nodes, kinds, turned = [], [], False
        for x in args:
            kind: Any = type(x)
            if kind is ndarray or kind is Scalar:
                memory = x._memory
                if type(memory) is Chosen and (chosen := self._among_chosen(memory, args)) is not None:
                    return chosen
                held = memory.value
                if x._drawn is not None:
                    place = x._place or x._locate()
                    turned = turned or place.is_turned
                node, imag = (held._node, held._imag) if x._is_whole else place.planes(held)
                nodes.append(node)
                kind = node.spec
                if imag is not None:
                    nodes.append(imag)
                    kinds.append(kind)
                    kind = None
            elif self._is_power and kinds and (kind is int or kind is float):
                kind = kind, x
            kinds.append(kind)
        if (found := _recipe(self, *kinds)) is None:
            return None
        for n, part, dtype in found[1]:
            x = args[n]
            if type(x) is not float or part or dtype is BOOL:
                x = x if type(x) in _WEAK else x.item()
                x = bool(x) if dtype is BOOL else x.imag if part else x.real
            try:
                nodes.append(scalar_node(x, dtype, self.__name__))
            except RangeError:  # which a comparison allows
                return None
        node, imag = follow(found[0], nodes)
        if turned and not self.signature:
            return wrap(x := Array(node, imag), _outline(args, x, "K"))
        return (ndarray if node.spec.shape else Scalar)._of(Array(node, imag))

    def _among_chosen(self, first: Chosen, args: Sequence[Any]) -> ndarray | None:
        """The result with no count of the mask, if each operand is one number or was chosen by that mask."""
        if (parts := first.parts) is None or self.signature:
            return None
        wholes = []
        for x in args:
            if type(x) is ndarray:
                if (whole := whole_under(x._memory, parts[1])) is None:
                    return None
                x = wrap(whole)
            wholes.append(x)
        found = self._quickly(wholes)
        return None if found is None else ndarray._chosen(found._memory.value, parts[1])

    def _call(
        self,
        *args: Any,
        out: Any = None,
        where: Any = True,
        casting: Any = "same_kind",
        order: Any = "K",
        dtype: Any = None,
        subok: bool = True,
        signature: Any = None,
        **core: Any,
    ) -> Any:
        outs = self._outs(args, out)
        if (core and not self.signature) or (where is not True and self.signature):
            raise DTypeError(f"{self.__name__}() got an unexpected keyword argument {next(iter(core), 'where')!r}")
        if dtype is not None:
            if signature is not None:
                raise DTypeError(f"{self.__name__}: cannot specify both 'signature' and 'dtype'")
            signature = (None,) * self.nin + (supported(dtype),) * self.nout
        if out is None and where is True and all(type(x) in NUMBERS or isinstance(x, np.generic | bool) for x in args):
            return self._own(*args, casting=casting, **{"signature": signature} if signature else {})
        inputs = [x if type(x) in NUMBERS or type(x) is Array else array_of(x) for x in args[: self.nin]]
        if self._own in _COMPARISONS:
            inputs = _comparable(*inputs)
        kinds = (*map(_kind, inputs), *(None if x is None else x.dtype for x in outs))
        loop = _loop(self._own, *kinds, signature=signature, casting=casting)
        # The engine's functions type a Python number as NumPy does, and know shorter ways for some, as in x ** 2.
        is_weak = loop[0] is loop[self.nin - 1] and loop[0] is not BOOL and not all(type(x) in NUMBERS for x in inputs)
        given = [x if is_weak and type(x) in NUMBERS else value(x, own) for x, own in zip(inputs, loop, strict=False)]
        mask = None if where is True else value(xp.asarray(where).astype(bool, casting="safe"))
        if mask is not None and current() is not PLAIN:  # the slope of an element left out may be NaN
            given = [ts.where(mask, x, ts.stop_gradient(x)) if type(x) is Array else x for x in given]
        found = self._function(*given, **core)
        results = [
            self._deliver(cast(x, own), place, mask, inputs, order)
            for x, own, place in zip(found if self.nout > 1 else [found], loop[self.nin :], outs, strict=True)
        ]
        return tuple(results) if self.nout > 1 else results[0]

    def _outs(self, args: Sequence[Any], out: Any) -> Sequence[Any]:
        if out is None and len(args) == self.nin:
            return (None,) * self.nout
        if not self.nin <= len(args) <= self.nargs or (out is not None and len(args) > self.nin):
            raise DTypeError(f"{self.__name__}() takes {self.nin} operands, and its outputs by position or as out")
        given = out if isinstance(out, tuple) else (out,)
        outs = (*args[self.nin :], *[None] * (self.nargs - len(args))) if out is None else given
        if len(outs) != self.nout:
            raise ArgumentError(f"{self.__name__}: out must have exactly one entry for each of {self.nout} outputs")
        if not all(x is None or type(x) is ndarray or isinstance(x, np.ndarray) for x in outs):
            raise DTypeError(f"{self.__name__}: out must hold arrays")
        return outs

    def _deliver(self, x: Array, out: Any, mask: Array | None, inputs: Sequence[Any], order: Any) -> Any:
        if mask is not None:
            x = ts.where(mask, *((x, ts.zeros((), x.dtype)) if out is None else (value(x, out.dtype), value(out))))
        if out is None:
            refuse(self.__name__, order=bool(self.signature) and order not in "KC")
            return wrap(x, None if self.signature else _outline(inputs, x, order)) if x.ndim else Scalar._own(x)
        return result(x if self.signature else stretch(self.__name__, x, out.shape), out, "unsafe")

    def _merge(self, a: Array, b: Array) -> Array:
        return value(self(wrap(a), wrap(b)), a.dtype)

    def _terms(self, method: str, array: Any, dtype: Any, out: Any, *args: Any, **options: Any) -> Array:
        """The array in the dtype that the method computes in. NumPy's own, on a stand-in, raises what it would."""
        x, run = value(array), getattr(self._own, method)
        if out is not None and dtype is None:
            options["out"] = np.empty_like(run(tiny(x), *args, **options), out.dtype)
            wanted = self._own.resolve_dtypes((out.dtype, x.dtype, None), casting="unsafe", reduction=True)[0]
            run(tiny(x), *args, **options)
            return value(x, wanted)
        return value(
            x, run(tiny(x, 2 if self.__name__ not in _ASSOCIATIVE else 1), *args, dtype=dtype, **options).dtype
        )

    def reduce(
        self,
        array: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = UNSET,
        where: Any = True,
    ) -> Any:
        out, has_start = _only(out), initial is not UNSET and initial is not None
        options = {} if initial is UNSET else {"initial": 1 if has_start else None}
        x = self._terms("reduce", array, dtype, out, axis, **options, where=True if where is True else np.array(True))
        axes = axes_of(x, axis) if x.ndim else ()
        start = value(initial, x.dtype).reshape(()) if has_start else None
        is_empty, mask, neutral = any(x.shape[n] == 0 for n in axes), None, start
        if self.identity is not None and (is_empty or where is not True):
            neutral = value(np.array(self.identity).astype(x.dtype.type))
        if where is not True:
            mask = stretch(self.__name__, value(xp.asarray(where).astype(bool, casting="safe")), x.shape)
        if is_empty:
            found = ts.full([n for k, n in enumerate(x.shape) if k not in axes], neutral if start is None else start)
        elif self.__name__ in _ASSOCIATIVE:
            found = self._total(x if mask is None else ts.where(mask, x, neutral), axes)
            found = found if start is None else self._merge(start, found)
        elif not axes:
            refuse(self.__name__, axis=start is not None)
            found = x
        else:
            rows = list(ts.moveaxis(x, axes[0], 0))
            found = rows.pop(0) if start is None else start
            for n, row in enumerate(rows):
                merged = self._merge(found, row)
                found = merged if mask is None else ts.where(ts.moveaxis(mask, axes[0], 0)[n], merged, found)
        if keepdims is not UNSET and keepdims:
            found = found.reshape([1 if k in axes else n for k, n in enumerate(x.shape)])
        return result(cast(found, x.dtype), out, "unsafe")

    def _total(self, x: Array, axes: tuple[int, ...]) -> Array:
        known = _REDUCTIONS if x.dtype.kind == "c" else _REAL_REDUCTIONS
        if self.__name__ in known:
            return cast(known[self.__name__](x, axes), x.dtype)
        rows = ts.moveaxis(x, axes, range(len(axes)))
        rows = rows.reshape(math.prod(rows.shape[: len(axes)]), *rows.shape[len(axes) :])
        while len(rows) > 1:
            even = len(rows) // 2 * 2
            rows = ts.concat([self._merge(rows[:even:2], rows[1:even:2]), rows[even:]])
        return rows[0]

    def accumulate(self, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
        out = _only(out)
        x = self._terms("accumulate", array, dtype, out, axis)
        axis = normalize_axis_index(axis or 0, x.ndim)
        if self.__name__ in _SCANS and x.dtype.kind not in "bc":
            return result(_SCANS[self.__name__](x, axis, x.dtype), out, "unsafe")
        rows = ts.moveaxis(x, axis, 0)
        if self.__name__ in _ASSOCIATIVE:
            for step in (1 << n for n in range(max(len(rows) - 1, 0).bit_length())):
                rows = ts.concat([rows[:step], self._merge(rows[:-step], rows[step:])])
        elif len(rows):
            rows = ts.stack(list(accumulate(rows, self._merge)))
        return result(ts.moveaxis(rows, 0, axis), out, "unsafe")

    def reduceat(self, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
        out, starts = _only(out), np.asarray(indices, int)
        x = self._terms("reduceat", array, dtype, out, starts[:1] * 0, axis)
        rows = ts.moveaxis(x, axis, 0)
        if ((starts < 0) | (starts >= len(rows))).any():
            raise IndexingError(f"{self.__name__}.reduceat: an index is out-of-bounds [0, {len(rows)})")
        lengths = np.maximum(np.diff(starts, append=len(rows)), 1)
        if self.__name__ in _SCATTERS and x.dtype.kind in "iuf":
            ids = np.repeat(np.arange(len(starts)), lengths)
            places = np.arange(len(ids)) + (starts - np.cumsum(lengths) + lengths)[ids]
            segments = {"add": ts.segment_sum, "multiply": ts.segment_prod, "max": ts.segment_max}
            found = segments.get(_SCATTERS[self.__name__], ts.segment_min)(rows[places], ids, len(starts))
        else:
            parts = (rows[a : a + n] for a, n in zip(starts, lengths, strict=True))
            found = ts.concat([rows[:0], *(value(self.reduce(part, 0, x.dtype, keepdims=True)) for part in parts)])
        return result(ts.moveaxis(found, 0, axis), out, "unsafe")

    def outer(self, A: Any, B: Any, /, **options: Any) -> Any:
        if self.nin != 2 or self.signature:
            raise ArgumentError(f"{self.__name__}: outer product only supported for binary functions of elements")
        a, b = array_of(A), array_of(B)
        return self(a.reshape(a.shape + (1,) * b.ndim), b, **options)

    def at(self, a: Any, indices: Any, b: Any = None, /) -> None:
        if (b is None) != (self.nin == 1) or self.nout != 1 or self.signature:
            raise ArgumentError(f"{self.__name__}.at: it needs one output, and a second operand only if it takes two")
        numbers = wrap(ts.arange(target("at", a).size).reshape(a.shape))
        chosen = indexing.getitem(numbers, indices)
        others = [] if b is None else [xp.broadcast_to(b, chosen.shape).ravel()]
        line, places = a.flatten(), chosen.ravel()
        is_direct = self.__name__ in _SCATTERS and (a.dtype.kind in "iuf" or self._own is np.add) and a.dtype != bool
        # Integers that wrap round keep their sums and products, but not their order.
        casting: Any = "safe" if a.dtype.kind in "iu" and self._own in (np.maximum, np.minimum) else "same_kind"
        if is_direct and np.can_cast(others[0].dtype, a.dtype, casting):
            updates, mode = value(others[0], a.dtype), _SCATTERS[self.__name__]
            line = wrap(ts.scatter_along_axis(value(line), value(places, INT32), updates, 0, mode))
        else:
            for turn in _turns(np.asarray(places)):
                line[places[turn]] = self(line[places[turn]], *(x[turn] for x in others))
        a[...] = line.reshape(a.shape)


def _turns(places: HostArray) -> list[HostArray]:
    """The positions of each place's first use, then those of the second uses, and so on."""
    order = np.argsort(places, kind="stable")
    uses = np.arange(len(places)) - np.searchsorted(places[order], places[order])
    return [order[uses == n] for n in range(uses.max(initial=-1) + 1)]


def _comparable(a: Any, b: Any) -> list[Any]:
    """Operands that compare alike, where no integer dtype holds both."""
    a, b = (array_of(x) if type(x) is Array and _kind(x) is int else x for x in (a, b))  # it may not fit the other
    for x, n, step in (a, b, 1), (b, a, -1):
        if type(x) in NUMBERS or x.dtype.kind not in "iu":
            continue
        lo, hi = dtypes.bounds(x.dtype)
        if type(n) is int and not lo <= n <= hi:
            return [xp.zeros(x.shape, np.int8), 1 if n > 0 else -1][::step]
        if x.dtype == np.uint64 and type(n) not in NUMBERS and n.dtype.kind == "i":
            return [xp.where(n < 0, 1, x), xp.where(n < 0, 0, n).astype(np.uint64)][::step]
    return [a, b]
