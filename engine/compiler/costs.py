"""Store or recompute: the one place that weighs bytes moved, operations and launches.

A value is *compact* if a few operations make it from fewer bytes than it would fill, as they make the differences of
all pairs of points. It is recomputed in its readers wherever that is quicker than a trip through memory.

A compact value is *packed* if those bytes are its own elements in a narrower form, as a quantised weight's are. Memory
is then the point, so it is never kept, and is recomputed even by a reader that uses each element many times.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

from twinshade.shared.definitions.op import Definition
from twinshade.shared.dtypes import BOOL, DType
from twinshade.shared.expressions import indices
from twinshade.shared.ops.packing import unpacks

# Time is counted in operations on one element.
LAUNCH = 2**18
BYTE = 8  # moved to or from memory: an H100 makes about 30 T operations and moves 3 TB in a second
TILE = 16  # products that share one read of a factor, between a direct tile's 4 and a staged block's 64

# On hardware a small reduction waits for its launch and not for its terms. Up to so many terms in all, a kernel may:
PROLOGUE = 2**26  # normalise the vector that its outputs share, again in each team
IN_PATCH = 2**23  # run in a patch, for twice the elements that need it
MOST_PROLOGUE = 16  # operations on each element of that vector: enough for a norm or a softmax

SMALL = 2**16  # bytes that are not worth saving
HUGE = 2**27  # bytes, past which an array may need several bindings
_CACHED = 2**26  # bytes, past which a constant does not stay in a cache between runs
_FEW = 2**16  # elements of a constant that is computed once, however little it is made from

# The most operations for one element of a value that is:
_MOST_FREE = 24  # written into every reader, since it reads no array
_MOST_PACKED = 24  # packed, besides those of its format; they include a rounding to float16
_MOST_COMPACT = 256

_SHORT, _SHORT_PRODUCT = 16, 4  # terms of a reduction, and of a contraction, that may be written out as a map


class Estimate(NamedTuple):
    """What it takes to have a value: its bytes if it is stored, or else those of the `arrays` that it is made from."""

    elements: int
    dtype: DType
    bytes_read: float
    arrays: frozenset[Hashable] = frozenset()
    operations: int = 0  # for one element
    is_compact: bool = False
    is_packed: bool = False

    @property
    def nbytes(self) -> int:
        return self.elements * self.dtype.itemsize

    @property
    def is_free(self) -> bool:
        return not self.arrays and self.operations <= _MOST_FREE


class Use(NamedTuple):
    """One read of a value by a kernel: at so many `places` of its index, and evaluated so many times."""

    places: int
    evaluations: int


def stored(array: Hashable, elements: int, dtype: DType) -> Estimate:
    return Estimate(elements, dtype, elements * dtype.itemsize, frozenset((array,)))


def uniform(dtype: DType) -> Estimate:
    return Estimate(1, dtype, 0)


def derived(array: Hashable, definition: Definition, inputs: Sequence[Estimate]) -> Estimate:
    """The estimate for an op's result. One that is neither compact nor free counts as stored."""
    size, dtype = definition.size, definition.spec.dtype
    if definition.is_costly or definition.trips:
        is_short = definition.fold is not None and definition.extent <= (
            _SHORT_PRODUCT if definition.factors else _SHORT
        )
        if definition.trips or definition.composite or not is_short or size * dtype.itemsize <= SMALL:
            return stored(array, size, dtype)
    is_format = unpacks(definition)
    operations = 0 if is_format else (definition.cost + definition.is_costly) * definition.extent
    moved: dict[frozenset[Hashable], float] = {}
    is_narrow = is_format
    for slot, count in _loads(definition):
        x, count = inputs[slot], count * definition.extent
        operations += x.operations * count
        share = x.bytes_read * min(1, count * size / max(x.elements, 1))
        moved[x.arrays] = moved.get(x.arrays, 0) + share
        is_widened = x.elements >= size and x.dtype is not BOOL and x.dtype.itemsize < dtype.itemsize
        if size * dtype.itemsize > SMALL:
            is_narrow |= x.elements >= size if x.is_packed else is_widened and 8 * x.bytes_read >= x.elements
        else:
            is_narrow |= x.is_packed and x.elements == size
    found = Estimate(size, dtype, sum(moved.values()), frozenset().union(*moved), operations)
    if is_format or (4 * found.bytes_read <= 3 * found.nbytes and operations <= _MOST_COMPACT):
        is_packed = is_narrow and operations <= _MOST_PACKED and not definition.is_costly
        return found._replace(is_compact=True, is_packed=is_packed)
    return found if found.is_free else stored(array, size, dtype)


@lru_cache(maxsize=4096)
def _loads(definition: Definition) -> tuple[tuple[int, int], ...]:
    """The slots that an element or a term reads, each with how often."""
    return tuple(Counter(x.value.number for x in definition.expressions if x.kind == "load").items())


def stays_packed(value: Estimate, readers: Sequence[Sequence[Use]]) -> bool:
    """A packed value does, unless a window would unpack each element again for every offset."""
    return value.is_packed and all(use.places <= 2 * value.elements for uses in readers for use in uses)


def is_recomputed(value: Estimate, readers: Sequence[Sequence[Use]]) -> bool:
    """Whether it is quicker for each kernel that reads a value to compute it for itself."""
    if not value.is_compact or value.nbytes <= SMALL:
        return False
    counts = [sum(use.evaluations for use in uses) for uses in readers]
    passes = sum(min(count / value.elements, 1) for count in counts)
    again = sum(counts) * value.operations + passes * value.bytes_read * BYTE
    once = LAUNCH + value.elements * value.operations + (value.bytes_read + (1 + passes) * value.nbytes) * BYTE
    return again <= once


def is_worth_keeping(value: Estimate, definition: Definition, inputs: Sequence[Estimate]) -> bool:
    """Whether a value that a later run will need again should be stored for it, rather than what it is made from."""
    is_quicker_made = value.is_compact and value.nbytes > SMALL and value.operations <= value.dtype.itemsize * BYTE
    return not is_quicker_made and _may_be_kept(value, definition, inputs)


def is_worth_precomputing(
    value: Estimate, definition: Definition, inputs: Sequence[Estimate], shapes: Sequence[Sequence[int]]
) -> bool:
    """The same for a constant of a plan that is replayed, where a transposition pays, and so does any launch saved."""
    if not definition.is_costly and (_moves_nothing(definition, shapes) or not any(shapes)):
        return False
    is_small = definition.cost > 0 and value.elements <= _FEW and not value.is_packed
    return is_small or _may_be_kept(value, definition, inputs)


def _may_be_kept(value: Estimate, definition: Definition, inputs: Sequence[Estimate]) -> bool:
    if value.is_packed or (value.is_compact and value.nbytes > (_CACHED if value.operations else SMALL)):
        return False
    is_large = value.nbytes > SMALL and not (value.is_compact or value.is_free)  # as a concatenation is
    return definition.is_costly or is_large or value.elements <= max((x.elements for x in inputs), default=0)


def _moves_nothing(definition: Definition, shapes: Sequence[Sequence[int]]) -> bool:
    """Whether it is a reshape or a widening, which is free however it is read."""
    value = definition.value
    if value.kind != "load" or value.value.dtype.itemsize > definition.spec.dtype.itemsize:
        return False
    number = indices.ravel(value.args, shapes[value.value.number])
    return number is indices.ravel(definition.index, definition.spec.shape)
