"""Derivatives that are made of reverse passes, `vmap` and recomputation."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from twinshade import functions as xp
from twinshade.core import context, trees
from twinshade.core.arrays import Array
from twinshade.core.gradients import gradient, no_gradient
from twinshade.core.ops import apply
from twinshade.shared.definitions.forms import Input, Map
from twinshade.shared.definitions.op import op
from twinshade.shared.errors import ArgumentError, DTypeError
from twinshade.shared.shapes import integers
from twinshade.transforms.autodiff import of_chosen, reverse_pass
from twinshade.transforms.backward import pull_back
from twinshade.transforms.calls import Arrays, Flags, Partial, trace_nested
from twinshade.transforms.given import call_with_arrays, check_callable
from twinshade.transforms.mapping import vmap
from twinshade.transforms.own_rules import WithRule

__all__ = ["hessian", "jacobian", "jvp", "remat"]


def jvp(fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """`fun(*primals)`, and its derivative in the direction of `tangents`, which nest as `primals` do.

    With `has_aux`, `fun` returns a pair whose second item comes back third. An integer's tangent is None. It is
    the gradient of a gradient, so it needs of `fun` what `grad` does.

    >>> [float(x) for x in ts.jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.5))]
    [6.0, 4.0]
    """
    check_callable(fun, "jvp")
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise ArgumentError("jvp: primals and tangents are tuples, with an item for each argument")
    value, pullback, aux = reverse_pass("jvp", fun, primals, has_aux)
    anywhere = trees.map_leaves(lambda y: None if y is None else xp.zeros_like(y), value)  # the pullback is linear
    (tangent,) = reverse_pass("jvp", pullback, [anywhere], False)[1](tuple(tangents))
    return (value, tangent, aux) if has_aux else (value, tangent)


def _jacobian(name: str, fun: Callable[..., Any], argnums: Any, has_aux: bool) -> Callable[..., Any]:
    check_callable(fun, name)
    numbers, is_one = integers(name, "argnums", argnums), np.ndim(argnums) == 0

    @functools.wraps(fun, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        value, pullback, aux = reverse_pass(name, *of_chosen(name, fun, numbers, args, kwargs), has_aux)
        results, structure = trees.flatten(value)

        def block(number: int, y: Array | None) -> Any:
            if y is None:
                return None
            if y.dtype.kind != "f":
                raise DTypeError(f"{name}: the function must return real floats, not {y.dtype}")

            def row(g: Array) -> Any:
                return pullback(trees.unflatten(structure, (g if n == number else None for n in range(len(results)))))

            rows = vmap(row)(xp.reshape(xp.eye(y.size, dtype=y.dtype), (y.size, *y.shape)))
            found = trees.map_leaves(lambda g: None if g is None else xp.reshape(g, (*y.shape, *g.shape[1:])), rows)
            return found[0] if is_one else found

        whole = trees.unflatten(structure, (block(*pair) for pair in enumerate(results)))
        return (whole, aux) if has_aux else whole

    return differentiated


def jacobian(fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The derivative of each element of the result by each element of the arguments at `argnums`.

    A block has the result's axes and then the argument's. Blocks nest as the result does, and within that as the
    arguments do. It is a reverse pass under `vmap`, so its cost grows with the size of the result.

    >>> np.asarray(ts.jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))).tolist()
    [[4.0, 0.0], [3.0, 2.0]]
    """
    return _jacobian("jacobian", fun, argnums, has_aux)


def hessian(fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The Jacobian of the Jacobian.

    >>> np.asarray(ts.hessian(lambda x: x[0] * x[1] * x[1])(np.array([2.0, 3.0]))).tolist()
    [[0.0, 6.0], [6.0, 4.0]]
    """
    return _jacobian("hessian", _jacobian("hessian", fun, argnums, has_aux), argnums, has_aux)


@op
def after(first: Input, x: Input) -> Map:
    """`x`. Plans follow the order of the graph, so what is computed from this comes after `first`."""
    return Map(x.shape, x.dtype, lambda *index: x[index])


gradient(after, 0)(no_gradient)
gradient(after, 1)(lambda g, *_: g)


def remat(fun: Callable[..., Any]) -> Callable[..., Any]:
    """`fun`, but a gradient computes its inner values again instead of keeping them, which saves memory.

    >>> float(ts.grad(ts.remat(lambda x: x * x * x))(2.0))
    12.0
    """
    check_callable(fun, "remat")

    @functools.wraps(fun, updated=())
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        if not context.current().tapes:
            return call_with_arrays(fun, args, kwargs)
        function, result = trace_nested(lambda: call_with_arrays(fun, args, kwargs), once=True)

        def rule(inputs: Arrays, cotangents: Partial, wanted: Flags) -> Partial:
            first = next(g for g in cotangents if g is not None)
            late = [apply(after, first, x) if flag else x for x, flag in zip(inputs, wanted, strict=True)]
            return pull_back(function, late, wanted, cotangents)

        return result.of(WithRule("remat", function, rule)(function.captures))

    return recomputed
