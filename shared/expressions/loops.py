"""The bounded loop of the expression language."""

from collections.abc import Callable, Sequence
from typing import Any

from twinshade.shared import dtypes
from twinshade.shared.errors import LimitError, TraceError
from twinshade.shared.expressions.expr import Expr, Index, Value, const, counter, fresh, variable, wrap
from twinshade.shared.expressions.rewrite import make_loop
from twinshade.shared.expressions.simplify import cast, select
from twinshade.shared.sizes import capacity

# Mesa 22 silently ends all of an invocation's loops after 65,535 iterations between them. An op may
# use this many, which leaves the rest to the schedule around it.
MAX_TRIPS = 32000


def as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, tuple | list) else (values,)


def loop(
    trips: int,
    start: Value | Sequence[Value],
    step: Callable[..., Any],
    until: Callable[..., Value] | None = None,
) -> Any:
    """Run `carried = step(i, *carried)` for i in range(trips), and return the last carried values.

    `start` is one value or a tuple, and the result matches it. Once `until(*carried)` holds, the
    values stay as they are.
    """
    if not isinstance(trips, int):
        raise TraceError(
            "loop: trips must be a Python integer, since every loop needs a fixed bound. "
            "Give the most it may take, and stop early with until=lambda *carried: condition"
        )
    if capacity(trips) > MAX_TRIPS:
        raise LimitError(f"loop: {trips:,} trips are past the limit of {MAX_TRIPS:,}; call the op repeatedly")
    results = _carry(trips, tuple(map(wrap, as_tuple(start))), step, until)
    return results if isinstance(start, tuple | list) else results[0]


def count_while(n: int, holds: Callable[[Expr], Expr]) -> Expr:
    """How many of the places below `n` a test holds at, by binary search. It holds at the first ones, if at any."""
    steps = capacity(n).bit_length()

    def step(k: Expr, count: Expr) -> Expr:
        further = count + (const(1 << (steps - 1)) >> k)
        return select((further <= n) & holds(further - 1), further, count)

    return loop(steps, 0, step)


def _carry(trips: int, starts: Index, step: Callable[..., Any], until: Callable[..., Value] | None) -> Index:
    if trips <= 0:
        return starts
    count = fresh(counter("trip", trips))
    carried = [fresh(variable("carry", start.dtype)) for start in starts]
    stepped = as_tuple(step(count, *carried))
    if len(stepped) != len(starts):
        raise TraceError(f"loop: start has {len(starts)} values but step returned {len(stepped)}; match them")
    updates = [wrap(new, old.dtype) for new, old in zip(stepped, carried, strict=True)]
    wanted = [dtypes.promote(new.dtype, old.dtype) for new, old in zip(updates, carried, strict=True)]
    if any(dtype is not start.dtype for dtype, start in zip(wanted, starts, strict=True)):
        return _carry(trips, tuple(map(cast, starts, wanted)), step, until)  # such as a float sum from 0
    updates = list(map(cast, updates, wanted))
    if until is not None:
        stop = until(*carried)
        updates = [select(stop, old, new) for old, new in zip(carried, updates, strict=True)]
    return make_loop(count, carried, starts, updates)
