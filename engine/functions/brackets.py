"""NumPy's shorthands that build an array from what stands in square brackets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from twinshade.core.arrays import Array
from twinshade.functions import creation, joining
from twinshade.functions.promotion import promote
from twinshade.functions.shaping import with_rank
from twinshade.shared.errors import ArgumentError

__all__ = ["c_", "mgrid", "ogrid", "r_"]


def _line(op: str, span: slice) -> Array:
    """The numbers of a slice. An imaginary step is their count, and then they include the stop."""
    start = 0 if span.start is None else span.start
    if span.stop is None:
        raise ArgumentError(f"{op}: {span} has no end; write start:stop:step, or start:stop:50j for 50 values")
    if isinstance(span.step, complex | np.complexfloating):
        return creation.linspace(start, span.stop, int(abs(complex(span.step))))
    return creation.arange(start, span.stop, span.step)


class _Grid:
    """Square brackets that make a grid from a slice for each axis: `mgrid` stacked, and `ogrid` left to broadcast.

    >>> ts.mgrid[0:2, 0:1:3j].shape, [line.shape for line in ts.ogrid[:2, :3]]
    ((2, 2, 3), [(2, 1), (1, 3)])
    """

    def __init__(self, name: str, sparse: bool) -> None:
        self._name, self._sparse = name, sparse

    def __getitem__(self, key: slice | Sequence[slice]) -> Any:
        if isinstance(key, slice):
            return _line(self._name, key)
        if not isinstance(key, tuple | list) or not all(isinstance(span, slice) for span in key):
            raise ArgumentError(f"{self._name}: cannot make a grid of {key!r}; give a slice for each axis")
        lines = promote(self._name, *(_line(self._name, span) for span in key))
        grids = creation.meshgrid(*lines, indexing="ij", sparse=self._sparse)
        return grids if self._sparse else joining.stack(grids)


class _Joiner:
    """Square brackets that join arrays, numbers and slices: `r_` along the first axis, and `c_` as columns.

    Unlike NumPy's, they take no string of options.

    >>> ts.r_[9, 1:3].tolist(), ts.c_[[1, 2], [3, 4]].tolist()
    ([9, 1, 2], [[1, 3], [2, 4]])
    """

    def __init__(self, name: str, as_columns: bool) -> None:
        self._name, self._as_columns = name, as_columns

    def __getitem__(self, key: Any) -> Array:
        items = key if isinstance(key, tuple) else (key,)
        given = (_line(self._name, item) if isinstance(item, slice) else item for item in items)
        pieces = [with_rank(x, 1) for x in promote(self._name, *given)]
        if self._as_columns:
            return joining.concat([x[:, None] if x.ndim == 1 else x for x in pieces], axis=-1)
        return joining.concat(pieces)


mgrid, ogrid = _Grid("mgrid", sparse=False), _Grid("ogrid", sparse=True)
r_, c_ = _Joiner("r_", as_columns=False), _Joiner("c_", as_columns=True)
