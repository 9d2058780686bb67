"""One case for several functions. Stacking their results saves compiling a program for each."""

from typing import Any

from twinshade.shared.dtypes import HostArray

from . import Case
from ._namespaces import like_numpy


def each(names: str, *args: HostArray, note: str = "", differentiable: bool = False, **options: Any) -> Case:
    """The named functions, all on the same arguments, should equal NumPy's."""

    def fn(xp: Any, *arrays: Any) -> Any:
        return xp.stack([getattr(xp, name)(*arrays, **options) for name in names.split()])

    return like_numpy(f"{names} {note}".strip(), fn, *args, differentiable=differentiable)
