"""The one uniform block of a launch.

Every field is a 32-bit scalar, which std140 and WGSL both place at consecutive offsets. So the block
is declared here once, and the same bytes serve either language.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from twinshade.shared.dtypes import BOOL, FLOAT32, INT32, UINT32, DType
from twinshade.shared.formulas import Formula


class Field(NamedTuple):
    """A uniform. Its value is `value`, or else the run's scalar with the number `scalar`."""

    name: str
    dtype: DType
    value: float = 0
    scalar: int | None = None
    formula: Formula | None = None  # if it is a length; the plan gives it a scalar's number


def word(value: Any, dtype: DType) -> int:
    """The 32 bits that carry `value` in a field of this dtype."""
    return int(np.float32(value).view(np.uint32)) if dtype.kind == "f" else int(value) & 0xFFFFFFFF


def pack(fields: Sequence[Field]) -> list[int]:
    """The block's words, padded to 16 bytes, with the run's scalars left 0."""
    return [word(f.value, f.dtype) for f in fields] + [0] * (-len(fields) % 4)


class UniformBlock:
    """Collects the fields that a program turns out to need."""

    def __init__(self) -> None:
        # Compilers fold or reject NaN and infinity as constants, so every program gets them here.
        self.fields = [Field("nan", FLOAT32, math.nan), Field("inf", FLOAT32, math.inf)]
        self._taken = Counter(field.name for field in self.fields)
        self._scalars: dict[int | Formula, str] = {}

    def add(self, role: str, dtype: DType, value: float = 0, scalar: int | None = None) -> str:
        """Declare a field, named for its role, and return how a program refers to it."""
        name = f"{role}_{self._taken[role]}"
        self._taken[role] += 1
        self.fields.append(Field(name, UINT32 if dtype is BOOL else dtype, value, scalar))
        return f"u.{name}"

    def scalar(self, number: int, name: str, dtype: DType) -> str:
        if number not in self._scalars:
            role = name if name[0].isalpha() and not name.lower().startswith(("gl", "webgl")) else "value"
            self._scalars[number] = self.add(role, dtype, scalar=number)
        return self._scalars[number]

    def length(self, formula: Formula) -> str:
        if formula not in self._scalars:
            self._scalars[formula] = self.add("length", INT32)
            self.fields[-1] = self.fields[-1]._replace(formula=formula)
        return self._scalars[formula]
