"""Evenly spaced numbers among a program's offsets and bounds, so that two uniforms can stand for many.

The rows of a strip read at `at + 40`, `at + 80`, `at + 120` and so on, and test `x < 9`, `x < 10`, `x < 11`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from twinshade.shared.dtypes import INT32
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr


class Member(NamedTuple):
    """The number `first + place * pitch`. Those of one `family` share their uniforms."""

    family: Expr
    first: int
    pitch: int
    place: int


def find_series(roots: Sequence[Expr]) -> dict[tuple[Expr, float, str], Member]:
    """By a sum and its offset, or an index and its bound, and the role. Bounds count only if they are consecutive."""
    offsets: dict[Hashable, dict[int, Expr]] = defaultdict(dict)
    bounds: dict[Hashable, dict[int, Expr]] = defaultdict(dict)
    for x in rewrite.walk(roots):
        if x.kind == "sum" and x.value[1] and not x.data:
            offsets[x.args, x.value[0]][x.value[1]] = x
        elif x.kind == "lt" and x.args[1].kind == "const" and x.args[1].dtype is INT32 and not x.data:
            bounds[x.args[0]][x.args[1].value] = x.args[0]
    found: dict[tuple[Expr, float, str], Member] = {}
    for role, families in (("offset", offsets), ("shape", bounds)):
        for owners in families.values():
            family = next(iter(owners.values()))
            for series in _evenly_spaced(sorted(owners), families is bounds):
                for place, number in enumerate(series):
                    found[owners[number], number, role] = Member(family, series.start, series.step, place)
    return found


def _evenly_spaced(numbers: Sequence[int], consecutive: bool) -> Iterator[range]:
    """The runs of three or more."""
    start = 0
    while start + 2 < len(numbers):
        pitch, end = 1 if consecutive else numbers[start + 1] - numbers[start], start + 1
        while end < len(numbers) and numbers[end] - numbers[end - 1] == pitch:
            end += 1
        if end - start >= 3:
            yield range(numbers[start], numbers[end - 1] + 1, pitch)
        start = end if end - start >= 3 else start + 1
