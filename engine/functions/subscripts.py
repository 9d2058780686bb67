"""Einstein's notation.

Each operand first gives up its diagonals and the axes that nothing else uses. Then operands are contracted in
pairs, each time the pair that shrinks the data most.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from math import prod
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

from twinshade.core.arrays import Array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions import statistics
from twinshade.functions.products import contract
from twinshade.functions.promotion import promote
from twinshade.shared.dtypes import BOOL
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.shared.ops import products as ops
from twinshade.shared.ops.products import Labels

__all__ = ["einsum"]

# A letter's label is its place here. The axes under an ellipsis are labelled ..., -2, -1, so they broadcast.
_LETTERS = ascii_uppercase + ascii_lowercase
_SUBSCRIPTS = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class Term(NamedTuple):
    array: Array
    labels: Labels


@gradient(ops.take_diagonals)
def _take_diagonals_gradient(g: Array, y: Array, x: Array, labels: Labels, result: Labels) -> Array:
    return apply(ops.put_diagonals, g, result, labels)


@gradient(ops.put_diagonals)
def _put_diagonals_gradient(g: Array, y: Array, x: Array, labels: Labels, result: Labels) -> Array:
    return apply(ops.take_diagonals, g, result, labels)


def einsum(subscripts: Any, /, *operands: Any, optimize: Any = True) -> Array:
    """The sum of products that the subscripts describe, given as text or as a list after each operand.

    `optimize` is accepted and has no effect: operands are always contracted in pairs, in a greedy order.

    >>> np.asarray(ts.einsum("ij,j->i", [[1, 2], [3, 4]], [1, 10])).tolist()
    [21, 43]
    """
    if not isinstance(subscripts, str):
        subscripts, operands = _from_lists((subscripts, *operands))
    terms, result = _parse(subscripts, promote("einsum", *operands))
    sizes = _sizes(subscripts, terms)
    uses = Counter(result) + Counter(label for term in terms for label in set(term.labels))
    terms = [_alone(term, uses) for term in terms]
    while len(terms) > 1:
        terms = _contract_a_pair(terms, result, sizes)
    return apply(ops.take_diagonals, *terms[0], result)


def _from_lists(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """NumPy's other form, `einsum(a, [0, 1], b, [1, 2], [0, 2])`, as text and operands."""

    def text(labels: Any) -> str:
        known = [..., *range(len(_LETTERS))]
        if not isinstance(labels, list | tuple) or any(label not in known for label in labels):
            raise ArgumentError(f"einsum: subscripts are text, or lists of ... and 0 to 51, not {labels!r}")
        return "".join("..." if label is ... else _LETTERS[label] for label in labels)

    output = f"->{text(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(text, arguments[1::2])) + output, arguments[:-1:2]


def _split(subscripts: str, part: str) -> tuple[list[int], bool, list[int]]:
    """The labels before an ellipsis, whether there is one, and the labels after it."""
    found = _SUBSCRIPTS.fullmatch(part)
    if found is None:
        raise ArgumentError(f"einsum: cannot read {part!r} in {subscripts!r}; write letters and at most one '...'")
    return list(map(_LETTERS.index, found[1])), bool(found[2]), list(map(_LETTERS.index, found[3]))


def _parse(subscripts: str, arrays: Sequence[Array]) -> tuple[list[Term], Labels]:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    parts = inputs.split(",")
    if len(parts) != len(arrays):
        raise ArgumentError(f"einsum: {subscripts!r} describes {len(parts)} operands, but {len(arrays)} were given")
    terms = []
    for part, x in zip(parts, arrays, strict=True):
        before, ellipsis, after = _split(subscripts, part)
        spare = x.ndim - len(before) - len(after)
        if spare < 0 or (spare and not ellipsis):
            raise ShapeError(f"einsum: {part!r} does not fit shape {x.shape}; give each axis a letter, or use '...'")
        terms.append(Term(x, (*before, *range(-spare, 0), *after)))
    counts = Counter(label for term in terms for label in term.labels)
    batch = range(min([0, *counts]), 0)
    if not arrow:
        return terms, (*batch, *sorted(label for label, count in counts.items() if count == 1 and label >= 0))
    before, ellipsis, after = _split(subscripts, output)
    result = (*before, *batch, *after)
    if batch and not ellipsis:
        raise ArgumentError(f"einsum: the output of {subscripts!r} has no place for the axes under '...'; add '...'")
    if len(set(result)) != len(result) or not set(result) <= set(counts):
        raise ArgumentError(f"einsum: the output of {subscripts!r} must use letters of the operands, each once")
    return terms, result


def _sizes(subscripts: str, terms: Sequence[Term]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for x, labels in terms:
        for label, n in zip(labels, x.shape, strict=True):
            known = sizes.get(label, 1)
            if n != x.shape[labels.index(label)] or (n != known and 1 not in (n, known)):
                raise ShapeError(
                    f"einsum: {_LETTERS[label] if label >= 0 else '...'!r} has two sizes, {known} and {n}, in "
                    f"{subscripts!r} on shapes {', '.join(str(term.array.shape) for term in terms)}; make them equal"
                )
            sizes[label] = known if n == 1 else n
    return sizes


def _alone(term: Term, uses: Counter[int]) -> Term:
    """The term with each label once, summed over the labels that only it uses."""
    labels = tuple(dict.fromkeys(term.labels))
    x = term.array if labels == term.labels else apply(ops.take_diagonals, *term, labels)
    if axes := tuple(axis for axis, label in enumerate(labels) if uses[label] == 1):
        x = statistics.any(x, axis=axes) if x.dtype is BOOL else statistics.sum(x, axis=axes, dtype=x.dtype)
    return Term(x, tuple(label for label in labels if uses[label] > 1))


def _contract_a_pair(terms: list[Term], result: Labels, sizes: dict[int, int]) -> list[Term]:
    uses = Counter(result) + Counter(label for term in terms for label in term.labels)

    def kept(a: Term, b: Term) -> list[int]:
        return [label for label, count in Counter(a.labels + b.labels).items() if uses[label] > count]

    def cost(pair: tuple[int, int]) -> tuple[bool, int]:
        a, b = (terms[number] for number in pair)
        growth = prod(sizes[label] for label in kept(a, b)) - a.array.size - b.array.size
        return set(a.labels).isdisjoint(b.labels), growth

    pair = min(combinations(range(len(terms)), 2), key=cost)
    a, b = (terms[number] for number in pair)
    if result and result[-1] not in b.labels:
        a, b = b, a
    # Shared axes first and those of `b` alone last, as in a matrix product.
    labels = sorted(kept(a, b), key=lambda label: result.index(label) if label in result else -1)
    labels.sort(key=lambda label: (label not in a.labels, label not in b.labels))
    own = {label for x, names in (a, b) for label, n in zip(names, x.shape, strict=True) if n != 1}
    shape = tuple(sizes[label] if label in own else 1 for label in labels)
    product = contract(ops.einsum, a.array, b.array, a.labels, b.labels, tuple(labels), shape)
    return [*(term for number, term in enumerate(terms) if number not in pair), Term(product, tuple(labels))]
