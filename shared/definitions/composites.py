"""What marks a definition, or a kernel, as composite: more than one map or reduction can state.

Each has an expansion into those, in `shared/expansions`. A backend may offer a schedule for the whole instead.
An axis is counted `back` from the last, so that a batch may add others in front.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from twinshade.shared.definitions.fold import Fold
from twinshade.shared.expressions import maths, rewrite, scalar
from twinshade.shared.expressions.expr import Expr, Index, variable
from twinshade.shared.expressions.simplify import binary, select

LOWEST = -3.4028234663852886e38


@dataclass(frozen=True)
class Running:
    """A scan. The fold has a term for each element, and its totals merge those up to that one along an axis.

    With a `block`, they start afresh at each multiple of it.
    """

    back: int
    block: int = 0


@dataclass(frozen=True)
class Ordering:
    """A sort. `value` is an int32 key, and the result holds the places that put the last axis in order, stably."""


@dataclass(frozen=True)
class Binned:
    """A scatter. The fold's first term is the place, along an axis of the result, where its other terms are merged.

    If there is one other, an integer, `atomic` may name its merge: "add", "min" or "max".
    """

    back: int
    atomic: str = ""


@dataclass(frozen=True)
class Streamed:
    """A contraction of `exp(score - peak)` with a factor, where a score holds a contraction of its own, as a loop.

    The `factors` are the score and that factor. The totals are the sum of products, that of the exponentials, and
    the peak, which is the greatest score. They merge in any order, so no score need be stored.
    """


@dataclass(frozen=True)
class Butterfly:
    """A discrete Fourier transform along an axis. The fold's terms are the two parts of each element of the signal.

    The result has those of the spectrum along the axis at `planes`, which is also counted back. The exponent's `sign`
    is -1, or 1 for an inverse.
    """

    back: int
    planes: int
    sign: int


Composite: TypeAlias = Running | Ordering | Binned | Streamed | Butterfly


def exp_below(score: Expr, peak: Expr) -> Expr:
    """A score of -inf is hidden. It is known by its bits, since fast-math leaves arithmetic on it undefined."""
    return select(scalar.is_minus_inf(score), 0, maths.exp(score - peak))


def online(score: Expr, *factors: Expr) -> Fold:
    """The fold of a streamed product, with a sum of products for each factor."""

    def merge(a: Index, b: Index) -> Index:
        peak = binary("max", a[-1], b[-1])
        ours, theirs = maths.exp(a[-1] - peak), maths.exp(b[-1] - peak)
        return *(x * ours + y * theirs for x, y in zip(a[:-1], b[:-1], strict=True)), peak

    is_hidden = scalar.is_minus_inf(score)
    count = select(is_hidden, 0.0, 1.0)
    terms = (*(count * factor for factor in factors), count, select(is_hidden, LOWEST, score))
    return Fold.of(terms, (*[0] * len(factors), 0, LOWEST), merge)


class Score(NamedTuple):
    """A streamed score taken apart: `value` depends on `dot`, the sum of `query * key` over `depth`."""

    value: Expr
    dot: Expr
    query: Expr
    key: Expr
    depth: Expr

    @staticmethod
    def of(whole: Expr) -> "Score":
        (result,) = (x for x in rewrite.walk([whole]) if x.kind == "result")
        depth, _, _, (update,) = rewrite.loop_parts(result.args[0])
        dot = variable("dot", result.dtype)
        return Score(rewrite.expand([whole], {result: dot})[0], dot, update.args[0], update.args[1], depth)
