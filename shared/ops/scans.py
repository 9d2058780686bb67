"""Running totals along an axis, by blocks.

    x        a b c d | e f g h | i j
    totals   a..d      e..h                 `block_totals`, for all blocks but the last
    carries  a..d      a..h                 the same scan, on the totals
    result   a ab .. | carry, then e ef ..  `scan`

With `keys`, which ascend along the axis, the total starts afresh wherever the key changes. The order
of operations is fixed, so floats round the same way on every run.
"""

from twinshade.shared import dtypes
from twinshade.shared.definitions.forms import Input, Map
from twinshade.shared.definitions.op import planewise_op
from twinshade.shared.dtypes import BOOL, DType
from twinshade.shared.expressions import scalar
from twinshade.shared.expressions.expr import Expr, Index, const
from twinshade.shared.expressions.loops import loop
from twinshade.shared.expressions.simplify import binary, select
from twinshade.shared.ops.views import along

BLOCK = 16


def combine(mode: str, old: Expr, new: Expr) -> Expr:
    if mode == "set":
        return new
    if old.dtype is BOOL:
        return old | new if mode in ("add", "max") else old & new
    if mode in ("min", "max"):
        return scalar.minimum(old, new) if mode == "min" else scalar.maximum(old, new)
    return binary("add" if mode == "add" else "mul", old, new)


def identity(mode: str, dtype: DType) -> float:
    """The value that `combine` ignores."""
    lowest, highest = dtypes.extremes(dtype)
    return {"add": 0, "multiply": 1, "min": highest, "max": lowest}[mode]


def _same_run(keys: Input | None, index: Index, axis: int, place: Expr) -> Expr:
    if keys is None:
        return const(True, BOOL)
    own = [const(0) if n == 1 else i for i, n in zip(index, keys.shape, strict=True)]
    return keys.get(along(own, axis, place)) == keys[own]


def _within_block(x: Input, keys: Input | None, index: Index, axis: int, mode: str) -> Expr:
    """The total from the start of an index's block up to it."""
    first, last = index[axis] // BLOCK * BLOCK, index[axis] % BLOCK

    def step(k: Expr, total: Expr) -> Expr:
        counts = (k <= last) & _same_run(keys, index, axis, first + k)
        return select(counts, combine(mode, total, x[along(index, axis, first + k)]), total)

    # Unrolled, a few of these fused together take llvmpipe minutes to compile.
    return loop(min(BLOCK, x.shape[axis]), const(identity(mode, x.dtype), dtypes.register(x.dtype)), step)


@planewise_op
def block_totals(x: Input, keys: Input | None, axis: int, mode: str) -> Map:
    def element(*index: Expr) -> Expr:
        return _within_block(x, keys, along(index, axis, index[axis] * BLOCK + BLOCK - 1), axis, mode)

    return Map(along(x.shape, axis, (x.shape[axis] - 1) // BLOCK), x.dtype, element)


@planewise_op
def scan(x: Input, keys: Input | None, axis: int, mode: str, carries: Input | None) -> Map:
    def element(*index: Expr) -> Expr:
        total, block = _within_block(x, keys, index, axis, mode), index[axis] // BLOCK
        if carries is None:
            return total
        continues = (block > 0) & _same_run(keys, index, axis, block * BLOCK - 1)
        return select(continues, combine(mode, carries[along(index, axis, block - 1)], total), total)

    return Map(x.shape, x.dtype, element)
