"""Finding a kernel by its name and calling it."""

import difflib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from twinshade.core.arrays import Array, ArrayLike
from twinshade.shared.errors import ArgumentError, TwinshadeError
from twinshade.tfjs import (
    creation,
    elementwise,
    images,
    indexing,
    layers,
    manipulation,
    pools,
    ragged,
    reductions,
    sparse,
)
from twinshade.tfjs.signatures import Signature

_FAMILIES = (creation, elementwise, images, indexing, layers, manipulation, pools, ragged, reductions, sparse)
_KERNELS = {name: function for family in _FAMILIES for name, function in family.KERNELS.items()}
_OUT_OF_SCOPE = ("Draw", "FromPixels", "StaticRegexReplace", "StringNGrams", "StringSplit", "StringToHashBucketFast")


def kernel_names() -> list[str]:
    """The names that `run_kernel` knows, sorted: all of TF.js's but the string and DOM kernels.

    >>> ts.tfjs.kernel_names()[:3]
    ['Abs', 'Acos', 'Acosh']
    """
    return sorted(_KERNELS)


def run_kernel(
    name: str,
    inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike] | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> list[Array]:
    """The outputs of a TF.js kernel, which follows TF.js's conventions where they differ from NumPy's.

    `inputs` is a dict, or a list for AddN, Concat, Einsum and Pack. An input or attribute that is None is
    absent, and one that the kernel does not have is refused.

    >>> values, indices = ts.tfjs.run_kernel("TopK", {"x": [3.0, 9.0, 4.0]}, {"k": 2})
    >>> values.tolist(), indices.tolist()
    ([9.0, 4.0], [1, 2])
    """
    if not isinstance(name, str) or name not in _KERNELS:
        raise ArgumentError(f"run_kernel: there is no kernel {name!r}; {_advice(str(name))}")
    arrays, options = _signature(name).bind(inputs, attrs)
    try:
        result = _KERNELS[name](*arrays, **options)
    except TwinshadeError as error:
        error.args = (f"{name}: {error}",)
        raise
    # Each output is a handle of its own, so that assigning to it never changes an input.
    return [y.copy() for y in ([result] if isinstance(result, Array) else result)]


@cache
def _signature(name: str) -> Signature:
    return Signature(name, _KERNELS[name])


def _advice(name: str) -> str:
    if name in _OUT_OF_SCOPE:
        return "string and DOM kernels are not supported, so do that step in Python"
    close = difflib.get_close_matches(name[:64], _KERNELS, n=1)
    return (f"did you mean {close[0]!r}? " if close else "") + "ts.tfjs.kernel_names() lists them all"
