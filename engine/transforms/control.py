"""Loops and branches that are planned once, with JAX's arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

from twinshade import functions as xp
from twinshade.core import trees
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.tree_paths import named_leaves, pair_leaves
from twinshade.functions.gathering import as_int32
from twinshade.functions.promotion import beside, promote
from twinshade.shared import shapes
from twinshade.shared.dtypes import BOOL, INT32, INT64
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError
from twinshade.shared.sizes import is_size
from twinshade.transforms.batching import examples
from twinshade.transforms.calls import Arrays, Nest, trace_nested
from twinshade.transforms.checks import checked, report
from twinshade.transforms.given import (
    as_arrays,
    as_number,
    check_callable,
    is_wide_number,
    keeps_numbers,
    snapshot,
    with_wide_numbers,
)
from twinshade.transforms.scanning import Trips, scan_of

__all__ = ["cond", "fori_loop", "scan", "while_loop"]

_NUMBERS = (bool, int, float, complex)
_MOST_UNROLLED = 64


class _Wider(Exception):
    """The carry must start as `args[0]`, in which Python numbers have the dtypes that the body gives them."""


class _Checks(Exception):
    """The body checks something, so the carry must hold the number of an error too."""


def _is_number(leaf: Any) -> bool:
    return type(leaf) in _NUMBERS or is_size(leaf) or (type(leaf) is Array and leaf._node.weak)


def _as_weak_as(x: Array, like: Any) -> Array:
    return as_number(x) if is_wide_number(like) else x


def _numbers_beside(op: str, *given: Any) -> Callable[[Any], Any]:
    return partial(with_wide_numbers, op=op) if keeps_numbers(given) else lambda tree: tree


def _alike(op: str, what: str, old: Any, new: Any, widens: bool = False) -> Any:
    """`new` as arrays that match those of `old` in every way. A Python number takes the other side's dtype."""
    olds: list[Any] = []
    news, starts = [], {}
    for (path, _), (x, y) in zip(named_leaves(old), pair_leaves(op, old, new), strict=True):
        where = f"{what}{f' at {path}' if path else ''}"
        if x is None or y is None:
            if x is not y:
                raise ArgumentError(f"{op}: {where} must be None on both sides or on neither")
        else:
            if isinstance(y, trees.Holder):
                if widens and _is_number(x):  # it must start as what it becomes
                    starts[len(olds)] = y._around(xp.astype(beside(op, x, y._held()), y._held().dtype))
                y = y._held()
            is_loose, x = widens and _is_number(x), as_array(x, op)
            if is_wide_number(x) and _is_number(y):
                y = as_number(promote(op, y, x)[0])
            else:
                y = xp.astype(beside(op, y, x), xp.result_type(x, y)) if _is_number(y) else as_array(y, op)
            if x.shape != y.shape:
                raise ShapeError(f"{op}: {where} must keep one shape, but has {x.shape} and {y.shape}")
            if x.dtype is not y.dtype and not is_loose:
                raise DTypeError(f"{op}: {where} must keep one dtype, but has {x.dtype} and {y.dtype}; use astype")
        olds.append(x)
        news.append(y)
    structure = trees.flatten(old)[1]
    if starts:
        raise _Wider(trees.unflatten(structure, (starts.get(*pair) for pair in enumerate(trees.flatten(old)[0]))))
    if any(x is not None and x.dtype is not y.dtype for x, y in zip(olds, news, strict=True)):
        leaves = zip(trees.flatten(old)[0], olds, news, strict=True)
        wider = (
            leaf if x is None or x.dtype is y.dtype else _as_weak_as(xp.astype(beside(op, leaf, y), y.dtype), y)
            for leaf, x, y in leaves
        )
        raise _Wider(trees.unflatten(structure, wider))
    return trees.unflatten(structure, news)


def _repeat(
    op: str, step: Callable[[Array, Any, Any], Any], init: Any, xs: Any, trips: Trips, count: Arrays = ()
) -> tuple[Any, Any]:
    """The last carry and the stacked results of `carry, result = step(i, carry, row)`."""
    init, xs = snapshot((init, xs))
    numbers = _numbers_beside(op, init, xs)
    init = numbers(init)
    carry, scanned = Nest(as_arrays(init, op)), Nest(xs)
    results: list[Nest] = []

    def flat(i: Array, state: Arrays, rows: Arrays) -> Arrays:
        state = list(map(_as_weak_as, state, carry.planes))
        (new, result), fault = checked(step, i, carry.of(state), trees.frozen(scanned.of(rows)))
        if fault is not None:
            raise _Checks
        results.append(Nest(as_arrays(numbers(result), op)))
        return [*Nest(_alike(op, "the carry", init, new, widens=True)).planes, *results[0].planes]

    try:
        routine = scan_of(op, flat, carry.specs, examples(scanned.planes, [True] * len(scanned.planes)), trips)
    except _Wider as wider:
        start, widened = wider.args[0], with_wide_numbers(init, op)
        if keeps_numbers(start) and keeps_numbers(widened) and not keeps_numbers((init, xs)):
            start = widened  # the body uses `twinshade.numpy`, and chose its dtypes with numbers of 32 bits
    except _Checks:
        (last, fault), stacked = _repeat(op, partial(_with_fault, step), (init, as_array(0, op)), xs, trips, count)
        report(fault)
        return last, stacked
    else:
        found = routine.start(carry.planes, scanned.planes, count)
        return carry.of(map(_as_weak_as, found, carry.planes)), results[0].of(found[len(carry.planes) :])
    return _repeat(op, step, start, xs, trips, count)


def _with_fault(step: Callable[[Array, Any, Any], Any], i: Array, carry: Any, row: Any) -> Any:
    (new, result), fault = checked(step, i, carry[0], row)
    return (new, xp.maximum(carry[1], fault)), result


def _one(op: str, what: str, value: ArrayLike, kinds: str) -> Array:
    x = value._held() if isinstance(value, trees.Holder) else as_array(value, op)
    if x.shape:
        raise ShapeError(f"{op}: {what} must be a scalar, not of shape {x.shape}")
    if x.dtype.kind not in kinds:
        raise DTypeError(f"{op}: {what} cannot be of dtype {x.dtype}")
    return x


def _steps(op: str, unroll: int | bool | None) -> int:
    return _MOST_UNROLLED if unroll is True else min(shapes.integer(op, "unroll", unroll or 1, least=1), _MOST_UNROLLED)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each row `x` of `xs`, and return the last carry and the stacked `y`s.

    All three may nest in lists, tuples and dicts. The carry keeps its shapes and dtypes. `length` is needed only
    without `xs`. `f` is traced, and planned once whatever the length. With `unroll`, it is planned so many times
    over, up to 64, which saves launches where steps are short.

    >>> total, before = ts.scan(lambda total, x: (total + x, total), 0, np.arange(1, 5))
    >>> int(total), np.asarray(before).tolist()
    (10, [0, 1, 3, 6])
    """
    check_callable(f, "scan")
    xs = as_arrays(xs, "scan", init)
    arrays = [x for x in trees.flatten(xs)[0] if x is not None]
    if not all(x.ndim for x in arrays):
        raise ShapeError("scan: xs holds a scalar, which has no rows; a list is a nest, so use ts.asarray on one")
    given = [] if length is None else [shapes.integer("scan", "length", length, least=0)]
    lengths = [*(x.shape[0] for x in arrays), *given]
    if not lengths:
        raise ArgumentError("scan: without xs, give length")
    if any(n != lengths[0] for n in lengths):
        raise ShapeError(f"scan: the first axes of xs, and any length, must be equal, but are {lengths}")

    def step(_: Array, carry: Any, row: Any) -> Any:
        pair = f(carry, row)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ArgumentError("scan: the function must return a pair, (carry, y); y may be None")
        return pair

    return _repeat("scan", step, init, xs, Trips(lengths[0], reverse=bool(reverse), unroll=_steps("scan", unroll)))


def fori_loop(
    lower: ArrayLike, upper: ArrayLike, body_fun: Callable[[Array, Any], Any], init_val: Any, *, unroll: Any = None
) -> Any:
    """Run `value = body_fun(i, value)` for `i` in `range(lower, upper)`, and return the last value.

    Bounds that are arrays are read back once, and allow no gradient. `unroll` is as for `scan`.

    >>> int(ts.fori_loop(1, 5, lambda i, product: product * i, 1))
    24
    """
    check_callable(body_fun, "fori_loop")
    if any(type(n) is Array or (isinstance(n, trees.Holder) and n._held()._node.abstract) for n in (lower, upper)):
        lower, upper = (as_int32(_one("fori_loop", "a bound", n, "iu")) for n in (lower, upper))
        trips, count = Trips(None, is_counted=True), [upper - lower]
    else:
        lower, upper = (shapes.integer("fori_loop", "a bound", n) for n in (lower, upper))
        trips, count = Trips(max(upper - lower, 0), unroll=_steps("fori_loop", unroll)), []

    def step(trip: Array, value: Any, _: None) -> tuple[Any, None]:
        i = as_number(xp.astype(trip, INT64) + lower) if keeps_numbers(value) else trip + lower
        return body_fun(i, value), None

    return _repeat("fori_loop", step, init_val, None, trips, count)[0]


def while_loop(
    cond_fun: Callable[[Any], ArrayLike], body_fun: Callable[[Any], Any], init_val: Any, *, max_trips: int | None = None
) -> Any:
    """Run `value = body_fun(value)` while `cond_fun(value)` holds, and return the last value.

    The condition is read back before each trip. With `max_trips` the loop ends after so many at the latest. A gradient
    needs that bound, and sets aside room for so many values.

    >>> int(ts.while_loop(lambda n: n < 100, lambda n: n * 3, 1))
    243
    """
    check_callable(cond_fun, "while_loop")
    check_callable(body_fun, "while_loop")
    most = None if max_trips is None else shapes.integer("while_loop", "max_trips", max_trips, least=0)

    start = _numbers_beside("while_loop", init_val)(init_val)

    def with_condition(value: Any) -> tuple[Array, Any]:
        return _one("while_loop", "the condition", cond_fun(snapshot(as_arrays(value, "while_loop"))), "b"), value

    def step(_: Array, state: Any, __: None) -> Any:
        if (value := body_fun(state[1])) is None and init_val is not None:
            raise ArgumentError("while_loop: body_fun must return the next value, not None")
        return with_condition(value), None

    return _repeat("while_loop", step, with_condition(start), None, Trips(most, is_conditional=True))[0][1]


def cond(pred: ArrayLike, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any) -> Any:
    """`true_fun(*operands)` if the scalar `pred` holds, and else `false_fun(*operands)`.

    Both are traced, and must give the same shapes and dtypes. `pred` is read back and only one of them runs, except
    under `vmap`, where each runs if any example needs it.

    >>> float(ts.cond(ts.asarray(2) > 1, ts.sqrt, ts.negative, 9.0))
    3.0
    """
    for fn in (true_fun, false_fun):
        check_callable(fn, "cond")
    holds = xp.astype(_one("cond", "pred", pred, "biuf"), BOOL)

    numbers = _numbers_beside("cond", pred, operands)
    given = numbers(operands)

    def traced(fn: Callable[..., Any]) -> tuple[Callable[[], Any], Any]:
        function, nest = trace_nested(lambda: numbers(fn(*trees.frozen(snapshot(as_arrays(given, "cond"))))))
        return lambda: nest.of(function(function.captures)), nest.of(nest.planes)

    (if_true, first), (if_false, second) = traced(true_fun), traced(false_fun)
    try:
        like = _alike("cond", "the result", first, second, widens=True)
    except _Wider as wider:
        like = wider.args[0]
    result = trees.map_leaves(lambda x: None if x is None else _as_weak_as(xp.zeros_like(as_array(x, "cond")), x), like)
    for branch, runs in ((if_true, holds), (if_false, ~holds)):
        result = _branch(branch, result, runs)
    return result


def _branch(fn: Callable[[], Any], otherwise: Any, runs: Array) -> Any:
    trips, count = Trips(1, is_counted=True), [xp.astype(runs, INT32)]
    return _repeat("cond", lambda *_: (fn(), None), otherwise, None, trips, count)[0]
