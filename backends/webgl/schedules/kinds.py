"""The schedules, as values. `choices` lists those that suit a kernel, and the other modules write them out."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


class Slide(NamedTuple):
    """The row of a window: `taps` runs of `depth` terms, most of which the next output along a line reads too."""

    taps: int
    depth: int


@dataclass(frozen=True)
class Texels:
    """A fragment for each texel of a map or a reduction, or a point for each of a patch."""


@dataclass(frozen=True)
class Windows:
    """A fragment reduces a strip of `rows` neighbouring windows. A step takes a row of each, of so many `taps`."""

    rows: int
    taps: int


@dataclass(frozen=True)
class Products:
    """A fragment keeps four sums for each of a strip's `rows`. With one row it applies the epilogue itself."""

    rows: int
    slide: Slide | None = None  # a step takes a whole row of a window, so that the strip's rows share their fetches
    packs: bool = False  # an earlier draw gives each RGB pixel of the left factor a texel to itself
    pairs: bool = False  # two neighbours each take half of the terms for both, and so fetch a third less


Schedule: TypeAlias = Texels | Windows | Products
