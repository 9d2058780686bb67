"""Walking and substituting expressions. Only nested loops recurse, so long chains are safe."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter, is_not
from typing import Any

from twinshade.shared import dtypes
from twinshade.shared.expressions.expr import Expr, Index, fresh, make
from twinshade.shared.expressions.simplify import rebuild

Bindings = Mapping[Expr, Expr]
LoadHook = Callable[[Expr, Index], Expr]
_ARGS = attrgetter("args")


def walk(roots: Iterable[Expr], children: Callable[[Expr], Sequence[Expr]] = _ARGS) -> list[Expr]:
    """Every expression reached from `roots`, once, each after its children."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack: list[tuple[Any, Iterator[Expr]]] = [(None, iter(roots))]
    while stack:
        for x in stack[-1][1]:
            if x not in seen:
                seen.add(x)
                if below := children(x):
                    stack.append((x, iter(below)))
                    break
                order.append(x)
        else:
            order.append(stack.pop()[0])
    order.pop()
    return order


def loads(roots: Iterable[Expr]) -> list[Expr]:
    return [x for x in walk(roots) if x.kind == "load"]


def make_loop(count: Expr, carried: Sequence[Expr], starts: Sequence[Expr], updates: Sequence[Expr]) -> Index:
    """The carried values after `count` has run over its range."""
    node = make("loop", dtypes.BOOL, (*starts, *updates), (count, *carried))
    return tuple(make("result", c.dtype, (node,), n, dtypes.bounds(c.dtype)) for n, c in enumerate(carried))


def loop_parts(node: Expr) -> tuple[Expr, Index, Index, Index]:
    """A loop's counter, carried variables, starts and updates."""
    half = len(node.args) // 2
    return node.value[0], node.value[1:], node.args[:half], node.args[half:]


def invariants(node: Expr) -> list[Expr]:
    """What a loop needs from outside: its starts, and the largest parts of its body that never change."""
    _, _, starts, updates = loop_parts(node)
    inside = walk(updates, lambda x: () if x.free <= node.free else x.args)
    return [*starts, *(x for x in inside if x.free <= node.free)]


def trips(roots: Iterable[Expr], outside: Container[Expr] = ()) -> int:
    """How many loop iterations one evaluation makes, over all loops but those already run `outside`."""
    total = 0
    for x in walk(roots, lambda x: () if x in outside else invariants(x) if x.kind == "loop" else x.args):
        if x.kind == "loop":
            count, _, _, updates = loop_parts(x)
            total += (count.hi + 1) * (1 + trips(updates, set(invariants(x))))
    return total


def spread(roots: Sequence[Expr], lanes: Sequence[Bindings], load: LoadHook | None = None) -> list[Index]:
    """`roots` under each lane's bindings: a tuple of results per lane.

    The lanes of one loop come out as a single loop that carries them all, so they share its loads.
    `load` replaces each load, given the original and its new indices.
    """
    done = {var: tuple(lane[var] for lane in lanes) for var in lanes[0] if var.kind == "var"}
    _spread(roots, done, len(lanes), load)
    return [tuple(done[root][n] for root in roots) for n in range(len(lanes))]


def substitute(root: Expr, bindings: Bindings, load: LoadHook | None = None) -> Expr:
    return spread([root], [bindings], load)[0][0]


def _spread(roots: Sequence[Expr], done: dict[Expr, Index], width: int, load: LoadHook | None) -> None:
    bound = frozenset(x for x in done if x.kind == "var")

    def settled(x: Expr) -> bool:
        return x.free.isdisjoint(bound) and not (load and x.data)

    def children(x: Expr) -> Sequence[Expr]:
        if x in done or settled(x):
            return ()
        return invariants(x.args[0]) if x.kind == "result" else x.args

    for x in walk(roots, children):
        if x in done:
            continue
        if settled(x) or (not x.args and x.kind != "load"):
            done[x] = (x,) * width
        elif x.kind == "result":
            _spread_loop(x.args[0], done, width, load)
        else:
            built: dict[Index, Expr] = {}
            rows = list(zip(*(done[arg] for arg in x.args), strict=True)) or [()] * width
            for args in rows:
                if args not in built:
                    built[args] = load(x, args) if load and x.kind == "load" else rebuild(x, args)
            done[x] = tuple(built[args] for args in rows)


def _spread_loop(node: Expr, done: dict[Expr, Index], width: int, load: LoadHook | None) -> None:
    count, carried, starts, updates = loop_parts(node)
    outside = invariants(node)
    # Lanes that bring the same values into the loop share their carried variables.
    keys = [tuple(done[x][n] for x in outside) for n in range(width)]
    first = {key: n for n, key in reversed(list(enumerate(keys)))}
    distinct = sorted(first.values())
    inner = {x: tuple(done[x][n] for n in distinct) for x in outside}
    inner[count] = (fresh(count),) * len(distinct)
    inner.update({var: tuple(fresh(var) for _ in distinct) for var in carried})
    _spread(updates, inner, len(distinct), load)
    flat = [[lane for x in part for lane in inner[x]] for part in (carried, starts, updates)]
    results = make_loop(inner[count][0], *flat)
    for n, old in enumerate(make_loop(count, carried, starts, updates)):
        done[old] = tuple(results[n * len(distinct) + distinct.index(first[key])] for key in keys)


def expand(roots: Sequence[Expr], replacements: Bindings) -> Index:
    """`roots` with expressions replaced, and the replacements expanded in their turn."""
    done: dict[Expr, Expr] = {}
    for x in walk(roots, lambda x: (replacements[x],) if x in replacements else x.args):
        if x in replacements:
            done[x] = done[replacements[x]]
        elif all(done[arg] is arg for arg in x.args):
            done[x] = x
        else:
            done[x] = rebuild(x, [done[arg] for arg in x.args])
    return tuple(done[root] for root in roots)


def replace(roots: Sequence[Expr], leaves: Bindings, load: LoadHook) -> Index:
    """`roots` with some leaves replaced, all at once, and with `load` in place of each load."""
    done = {old: (new,) for old, new in leaves.items()}
    _spread(roots, done, 1, load)  # type: ignore[arg-type]
    return tuple(done[root][0] for root in roots)


def swap_loads(roots: Sequence[Expr], swap: Callable[[Expr], Expr]) -> Index:
    """`roots` with each load swapped for an expression of the same range, which leaves nothing to simplify."""
    done: dict[Expr, Expr] = {}
    for x in walk(roots, lambda x: x.args if x.data else ()):
        new = x
        if x.data and x.args:
            args = tuple([done[arg] for arg in x.args])
            if any(map(is_not, args, x.args)):
                new = make(x.kind, x.dtype, args, x.value, None if x.kind == "loop" else (x.lo, x.hi))
        done[x] = swap(new) if x.kind == "load" else new
    return tuple(done[root] for root in roots)
