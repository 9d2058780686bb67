"""The functions that NumPy runs on the host: files, text, short tables and the algebra of polynomials."""

from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any, Self

import numpy as np

from twinshade.core import context
from twinshade.numpy.arrays import ndarray
from twinshade.numpy.operands import array_of, has_own_rules, to_host
from twinshade.shared.errors import TraceError

__all__ = ["frombuffer", "load"]

Function = Callable[..., Any]

BY_METHOD = """
all amax amin any argmax argmin argpartition argsort around choose clip compress cumprod cumsum max mean min nonzero
prod repeat reshape round searchsorted squeeze std sum swapaxes take transpose var
"""
_NAMES = """
save savez savez_compressed savetxt loadtxt genfromtxt fromfile fromiter fromstring
array2string array_repr array_str packbits unpackbits broadcast min_scalar_type einsum_path
bartlett blackman hamming hanning kaiser i0
diag_indices diag_indices_from tril_indices tril_indices_from triu_indices triu_indices_from
poly polyadd polyder polydiv polyint polymul polysub roots
"""


def from_host(data: Any) -> Any:
    if isinstance(data, list | tuple):
        items = list(map(from_host, data))
        return type(data)(*items) if hasattr(data, "_fields") else type(data)(items)
    return array_of(data) if isinstance(data, np.ndarray) else data


def _outs(options: dict[str, Any]) -> tuple[Any, ...]:
    out = options.get("out")
    return out if isinstance(out, tuple) else () if out is None else (out,)


def host_step(function: Function, traceable: bool = True) -> Function:
    """A function of NumPy's arrays. Ours are read, and those that it gives or fills are uploaded."""
    name = function.__name__

    def step(*args: Any, **options: Any) -> Any:
        if not traceable and context.current().tracing:
            raise TraceError(f"{name} would give the same at every call of a traced function; pass its result in")
        read, named = to_host(args), {key: to_host(x) for key, x in options.items()}
        found = function(*read, **named)
        filled = [(x, copy) for x, copy in zip(args, read, strict=True) if copy is found and type(x) is ndarray]
        filled += zip(_outs(options), _outs(named), strict=True)
        for x, copy in filled:
            if isinstance(x, ndarray):
                x[...] = copy
        returned = [x for x, copy in filled if copy is found]
        return returned[0] if returned else from_host(found)

    step.__name__, step.__doc__ = name, f"NumPy's `{name}`, which runs on the host."
    return step


def handing_over(name: str, ours: Function) -> Function:
    """For a function that NumPy leaves to its argument's method. That of pandas skips NaN, and keeps its labels."""

    @wraps(ours)
    def function(*args: Any, **options: Any) -> Any:
        is_theirs = has_own_rules(args[0] if args else options.get("a"))
        return (host_step(getattr(np, name)) if is_theirs else ours)(*args, **options)

    return function


STEPS = {name: host_step(getattr(np, name)) for name in _NAMES.split()}


class _Archive(Mapping[str, Any]):
    """The arrays of a .npz file, each uploaded when it is asked for."""

    def __init__(self, archive: Any) -> None:
        self._archive, self.files, self.close = archive, archive.files, archive.close

    def __getitem__(self, name: str) -> Any:
        return from_host(self._archive[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load(file: Any, mmap_mode: Any = None, allow_pickle: bool = False, **options: Any) -> Any:
    found = np.load(file, mmap_mode, allow_pickle, **options)
    if isinstance(found, np.lib.npyio.NpzFile):
        return _Archive(found)
    x = from_host(found)
    if mmap_mode not in (None, "c"):  # a write would not reach the file
        x.setflags(write=False)
    return x


def frombuffer(buffer: Any, dtype: Any = float, count: int = -1, offset: int = 0) -> Any:
    """It is read-only, since a write would not reach the buffer."""
    x = from_host(np.frombuffer(buffer, dtype, count, offset))
    x.setflags(write=False)
    return x
