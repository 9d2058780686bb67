"""The one loop behind `scan`, `while_loop`, `fori_loop` and `cond`, with its gradient and its rule for `vmap`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, pairwise, zip_longest
from typing import Any, NamedTuple, TypeVar

from twinshade import functions as xp
from twinshade.core.arrays import Array
from twinshade.core.gradients import GradientError
from twinshade.functions.slicing import read_row, write_rows
from twinshade.shared.definitions.op import Spec
from twinshade.shared.dtypes import INT32
from twinshade.shared.sizes import formula_of
from twinshade.transforms import bodies
from twinshade.transforms.backward import STOP_GRADIENT, alias, pull_back
from twinshade.transforms.batching import each, examples, stretched
from twinshade.transforms.calls import Arrays, Flags, Function, Partial, Routine

Item = TypeVar("Item")
_ENDLESS = 2**31 - 1


class Trips(NamedTuple):
    """`length` bounds them, and is the number of rows in what is scanned. An input may hold a smaller count.

    A conditional loop ends once its first carry is False.
    """

    length: int | None
    is_counted: bool = False
    is_conditional: bool = False
    reverse: bool = False
    unroll: int = 1  # steps in a trip of the plan's loop, which share the launches that write `ys`


@dataclass(frozen=True)
class Scan(Routine):
    """Takes carries, `xs`, the body's captures and any count. Gives the last carries, and `ys`.

    The body takes a row's number, the carries and that row of each of `xs`. It gives the next carries and rows of `ys`.
    """

    name: str
    body: Function
    carries: int
    xs: int
    trips: Trips

    def _split(self, items: Sequence[Item]) -> list[list[Item]]:
        return _pieces(items, self.carries, self.xs, len(self.body.captures))

    def start(self, carries: Arrays, xs: Arrays = (), count: Arrays = ()) -> Arrays:
        return self([*carries, *xs, *self.body.captures, *count])

    def run(self, inputs: Arrays) -> Arrays:
        carries, xs, captures, count = self._split(inputs)
        length = self.trips.length
        ys = [xp.zeros((length, *y.spec.shape), dtype=y.spec.dtype) for y in self.body.outputs[self.carries :]]
        if length is not None and length == 0:
            return [*map(alias, carries), *ys]
        total: Any = count[0] if count else _ENDLESS if length is None else length
        is_branch = bool(count) and length is not None and length == 1

        def repeated(state: Arrays, first: Any, trips: Any, steps: int) -> Arrays:
            def trip(number: Array, *state: Array) -> Arrays:
                start, now = first + number * steps, list(state[: self.carries])
                rows: list[Arrays] = []
                lowest = total - steps - start if self.trips.reverse else start
                for step in range(steps)[:: -1 if self.trips.reverse else 1]:
                    i = lowest + step
                    now, row = _pieces(self.body([i, *now, *(read_row(x, i) for x in xs), *captures]), self.carries)
                    rows.insert(0 if self.trips.reverse else step, row)
                columns = zip(state[self.carries :], zip(*rows, strict=True), strict=True)
                return [*now, *(write_rows(y, lowest, xp.stack(column)) for y, column in columns)]

            if type(trips) is int and trips == 0:
                return state
            return bodies.loop(trip, state, trips, self.trips.is_conditional, is_branch)

        steps = 1 if count or length is None else min(self.trips.unroll, formula_of(length).bounds[0]) or 1
        if steps == 1:
            return repeated([*carries, *ys], 0, total, 1)
        whole = total // steps
        return repeated(repeated([*carries, *ys], 0, whole, steps), whole * steps, total % steps, 1)

    def _spread(self, flags: Flags, step: Callable[[list[bool]], Flags]) -> list[bool]:
        """Flags that begin with the carries', once `step` flags no more of those."""
        flags = list(flags)
        while True:
            wider = [flag or now for flag, now in zip(flags[: self.carries], step(flags), strict=False)]
            if wider == flags[: self.carries]:
                return flags
            flags[: self.carries] = wider

    def _on_the_way(self, wanted: Flags, given: Flags) -> list[bool]:
        """The inputs through which gradients pass, from the outputs that are `given` one to the `wanted` inputs."""
        reached = self._spread(wanted, lambda flags: self.body.reached([False, *flags], by_gradients=True))
        ends = self._spread(given, lambda flags: self.body.reaching(flags)[1:])
        reaching = [*ends[: self.carries], *self.body.reaching(ends)[1 + self.carries :], False]
        return [a and b for a, b in zip(reached, reaching, strict=False)]

    def pullback(self, inputs: Arrays, cotangents: Partial, wanted: Flags) -> Partial:
        """Runs forwards again, to save the carries that the rules read, and then backwards."""
        passing = self._on_the_way(wanted, [g is not None for g in cotangents])
        watched = [flag and x.dtype.kind == "f" for x, flag in zip(inputs, passing, strict=True)]
        if not any(a and b for a, b in zip(watched, wanted, strict=True)):
            return [None] * len(inputs)
        if self.trips.length is None:
            raise GradientError(
                f"{self.name}: a gradient needs a bound on the number of trips. Give while_loop max_trips, and give "
                "fori_loop Python integers for its bounds"
            )
        (carries, xs, captures, count), (moving, along, summed, _) = self._split(inputs), self._split(watched)
        given = [g for g in cotangents[self.carries :] if g is not None]

        def back(i: Array, state: Arrays, rows: Arrays) -> Arrays:
            (gs, totals), (before, own, g_rows) = _pieces(state, sum(moving)), _pieces(rows, self.carries, self.xs)
            seeds = [*_placed(gs, moving), *_placed(g_rows, [g is not None for g in cotangents[self.carries :]])]
            at = [i, *before, *own, *captures]
            found = pull_back(self.body, at, [False, *moving, *along, *summed], seeds)[1:]
            g_carries, g_xs, g_captures = (
                list(compress(*pair))
                for pair in zip(self._split(_or_zeros(found, at[1:])), (moving, along, summed), strict=False)
            )
            return [*g_carries, *map(xp.add, totals, g_captures), *g_xs]

        state = [*compress(_or_zeros(cotangents, carries), moving), *map(xp.zeros_like, compress(captures, summed))]
        rows = [*(x._node.spec for x in carries), *_rows([*xs, *given])]
        trips = Trips(self.trips.length, bool(count) or self.trips.is_conditional, reverse=not self.trips.reverse)
        backwards = scan_of(self.name, back, [x._node.spec for x in state], rows, trips)
        saved, made = self._saved(inputs, backwards.body.uses[1 + len(state) :][: self.carries])
        g_carries, g_captures, g_xs = _pieces(
            backwards.start(state, [*saved, *xs, *given], made), sum(moving), sum(summed)
        )
        return _placed([*g_carries, *g_xs, *g_captures], watched)

    def _saved(self, inputs: Arrays, kept: Flags) -> tuple[Arrays, Arrays]:
        """The carries before each trip, with junk for those not `kept`, and any count of the trips."""
        carries, xs, captures, count = self._split(inputs)
        tally = [xp.zeros((), dtype=INT32)] if self.trips.is_conditional else []

        def step(i: Array, state: Arrays, rows: Arrays) -> Arrays:
            made = self.body([i, *state[: self.carries], *rows, *captures])
            return [*made[: self.carries], *(i + 1 for _ in tally), *compress(state, kept)]

        state = [*carries, *tally]
        results = scan_of(self.name, step, [x._node.spec for x in state], _rows(xs), self.trips).start(state, xs, count)
        _, tally, saved = _pieces(results, self.carries, len(tally))
        junk = (xp.zeros((self.trips.length, *(1,) * x.ndim), dtype=x.dtype) for x in carries)
        rows = [unread if x is None else x for x, unread in zip(_placed(saved, kept), junk, strict=True)]
        return rows, tally or count

    def over_batch(self, inputs: Arrays, mapped: Flags, size: int) -> tuple[Arrays, Flags]:
        flags = self._spread(mapped, lambda flags: self.body.reached([False, *flags]))
        if (self.trips.is_counted and flags[-1]) or (self.trips.is_conditional and flags[0]):
            return self._masked(inputs, mapped, size)
        carries, xs, captures, count = self._split(stretched(inputs, mapped, size, flags))
        moving, along, shared, _ = self._split(flags)
        results = [*moving, *self.body.reached([False, *moving, *along, *shared])[self.carries :]]

        def step(i: Array, state: Arrays, rows: Arrays) -> Arrays:
            at = [i, *state, *rows, *captures]
            made = each(lambda *one: self.body(one), at, [False, *moving, *along, *shared], size)
            return stretched(*made, size, results)

        xs = _swapped(xs, along)
        found = scan_of(self.name, step, [x._node.spec for x in carries], _rows(xs), self.trips).start(
            carries, xs, count
        )
        return [*found[: self.carries], *_swapped(found[self.carries :], results[self.carries :])], results

    def _masked(self, inputs: Arrays, mapped: Flags, size: int) -> tuple[Arrays, Flags]:
        """Each example makes its own number of trips. The loop runs while any does, and the others stand still."""
        flags = [*(True for _ in range(self.carries)), *mapped[self.carries :]]
        carries, xs, captures, count = self._split(stretched(inputs, mapped, size, flags))
        along = self._split(flags)[1]

        def with_condition(state: Arrays) -> Arrays:
            return [xp.any(state[0]), *state] if self.trips.is_conditional else state

        def step(i: Array, state: Arrays, rows: Arrays) -> Arrays:
            olds = state[self.trips.is_conditional :]
            live = xp.broadcast_to(olds[0] if self.trips.is_conditional else True, (size,))
            live = live & (i < count[0]) if count else live
            own = [_only(live, x) if flag else x for x, flag in zip([*olds, *rows, *captures], flags, strict=False)]
            made = stretched(*each(lambda *one: self.body(one), [i, *own], [False, *flags[: len(own)]], size), size)
            return with_condition([_where(live, *pair) for pair in zip_longest(made, olds, fillvalue=False)])

        state, xs = with_condition(carries), _swapped(xs, along)
        most = [(xp.max(n) if size else xp.sum(n)) if flags[-1] else n for n in count]
        found = scan_of(self.name, step, [x._node.spec for x in state], _rows(xs), self.trips).start(state, xs, most)
        last, ys = _pieces(found[self.trips.is_conditional :], self.carries)
        return [*last, *_swapped(ys, [True] * len(ys))], [True] * len(self.body.outputs)


def scan_of(
    name: str,
    step: Callable[[Array, Arrays, Arrays], Arrays],
    carries: Sequence[Spec],
    rows: Sequence[Spec],
    trips: Trips,
) -> Scan:
    body = Function(lambda i, *rest: step(i, *_pieces(rest, len(carries))), [Spec((), INT32), *carries, *rows])
    return Scan(name, body, len(carries), len(rows), trips)


def _pieces(items: Sequence[Item], *counts: int) -> list[list[Item]]:
    """Runs of these lengths, and the rest."""
    edges = [0, *accumulate(counts), len(items)]
    return [list(items[start:end]) for start, end in pairwise(edges)]


def _placed(items: Sequence[Item], flags: Flags) -> list[Item | None]:
    """The items at the flagged places, and None at the others."""
    remaining = iter(items)
    return [next(remaining) if flag else None for flag in flags]


def _or_zeros(gradients: Partial, arrays: Arrays) -> list[Array]:
    return [xp.zeros_like(x) if g is None else g for g, x in zip(gradients, arrays, strict=False)]


def _rows(xs: Arrays) -> list[Spec]:
    return examples(xs, [True] * len(xs))


def _swapped(arrays: Arrays, flags: Flags) -> list[Array]:
    """A batch's axis and a scan's change places."""
    return [xp.swapaxes(x, 0, 1) if flag else x for x, flag in zip(arrays, flags, strict=True)]


def _where(live: Array, x: Any, other: Any) -> Array:
    return xp.where(xp.reshape(live, (*live.shape, *(1,) * (x.ndim - 1))), x, other)


def _only(live: Array, x: Array) -> Array:
    """Examples that stand still copy a live one, since on their own values they might never end, or give NaN."""
    return _where(live, x, alias(read_row(x, xp.argmax(live)), STOP_GRADIENT)) if x.size else x
