"""What is known of integers that the device counts from lengths, as it does the result of a `Range`.

At exact sizes the host would compute them, with all 64 bits, and would check them as indices. Where either could
matter, their lengths are pinned, so that the model is traced again in that way.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from twinshade.core import context
from twinshade.core.arrays import Array
from twinshade.core.graph import Node, walk
from twinshade.importers.limits import is_rolled
from twinshade.importers.sized import Sized
from twinshade.importers.values import Value, is_known
from twinshade.importers.widths import is_exact
from twinshade.shared.dtypes import INT32
from twinshade.shared.errors import TraceError
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index, const, limit_of, wrap

_FEW_STEPS = 16
_LARGE = 2**15  # an integer whose square, or little more, leaves 32 bits


def _element(x: Value) -> Expr | None:
    """An element as an expression of its index, if it needs no data."""
    x = x.array() if type(x) is Sized else x
    if type(x) is not Array or context.current().sizes is None or not x._node.abstract or x._node.depth > _FEW_STEPS:
        return None
    elements: dict[Node, tuple[Index, Expr]] = {}
    for node, source in walk([x._node]).items():
        if node.spec.dtype is not INT32 or (source[0].is_costly if source else node.abstract or node.word is None):
            return None

        def read(load: Expr, at: Index, source: Any = source) -> Expr:
            index, value = elements[source[1][load.value.number]]
            return rewrite.substitute(value, dict(zip(index, at, strict=True)))

        elements[node] = (
            (source[0].index, rewrite.substitute(source[0].value, {}, read)) if source else ((), const(node.word))
        )
    return elements[x._node][1]


def keep_on_host(x: Value) -> None:
    """If it needs no data."""
    scope, element = context.current().sizes, _element(x)
    for part in () if element is None else rewrite.walk([element, *map(wrap, x.shape)]):
        if scope is not None and (formula := part.value if part.kind == "length" else limit_of(part)) is not None:
            scope.pin(formula)


def check_within(x: Value, size: int) -> None:
    """Before it is used as indices of an axis."""
    element, scope = _element(x), context.current().sizes
    if element is not None and scope is not None:
        is_linear = all(part.kind in ("const", "var", "length", "sum") for part in rewrite.walk([element]))
        if is_linear and scope.size(indices.extreme(element, greatest=True)) >= size:
            keep_on_host(x)


def check_growth(combine: Callable[[float, float], float], values: Sequence[Value]) -> None:
    """Before integers are combined into ones that may outgrow 32 bits. A loop's carries might grow without bound."""
    if len(values) != 2 or any(x.dtype.kind != "i" or not x.size for x in values) or all(map(is_known, values)):
        return
    for x in values if combine not in (operator.add, operator.sub) else ():
        refuse_large(x)
    elements = list(map(_element, values))
    ends = [
        (x.min(), x.max()) if is_known(x) else e is not None and (e.lo, e.hi)
        for x, e in zip(values, elements, strict=True)
    ]
    if all(ends) and any(abs(combine(float(a), float(b))) >= 2**31 for a, b in product(*ends)):  # type: ignore[arg-type]
        for x in values:
            keep_on_host(x)


def refuse_large(x: Value) -> None:
    """In a body that is traced once, where trip by trip the host would hold it."""
    if (
        is_rolled.get()
        and not is_exact.get()
        and is_known(x)
        and x.dtype.kind == "i"
        and x.itemsize == 8
        and x.size
        and abs(x).max() >= _LARGE
    ):
        raise TraceError("large 64-bit integers stay on the host")
