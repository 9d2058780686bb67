"""Gradients of functions over nested lists, tuples and dicts of arrays, with JAX's interface."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from twinshade import functions as xp
from twinshade.core import context, trees
from twinshade.core.arrays import Array, as_array
from twinshade.core.gradients import GradientError
from twinshade.core.tree_paths import pair_leaves
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError
from twinshade.shared.shapes import integers
from twinshade.transforms.backward import (
    STOP_GRADIENT,
    Contribution,
    CustomStep,
    Gradients,
    GradientTape,
    alias,
    pull_back,
    watching_tape,
)
from twinshade.transforms.calls import Arrays, Flags, Nest, Partial, is_recording, trace_nested
from twinshade.transforms.given import as_arrays, check_callable, snapshot
from twinshade.transforms.own_rules import WithRule

__all__ = ["custom_vjp", "grad", "stop_gradient", "value_and_grad", "vjp"]


def _is_inexact(leaf: Any) -> bool:
    return type(leaf) is Array and leaf.dtype.kind in "fc"


def _aliases(tree: Any) -> Any:
    return trees.map_leaves(lambda leaf: alias(leaf) if _is_inexact(leaf) else leaf, tree)


def _planes(tree: Any) -> list[Any]:
    return [node for leaf in trees.flatten(tree)[0] if _is_inexact(leaf) for node in leaf._planes]


def _contributions(op: str, tree: Any, cotangents: Any) -> Iterator[Contribution]:
    """The gradient at each plane of `tree`. As in JAX, a complex cotangent is the conjugate of its planes'."""
    for x, given in pair_leaves(op, tree, cotangents):
        if not _is_inexact(x) or given is None:
            continue
        g = as_array(given, op, x.dtype)
        if g.shape != x.shape:
            raise ShapeError(f"{op}: a gradient of shape {g.shape} was given for an array of shape {x.shape}")
        yield x._node, xp.astype(Array(g._node), x._node.spec.dtype)
        if x._imag is not None and g._imag is not None:
            yield x._imag, -Array(g._imag)


def _cotangents(tree: Any, found: Gradients) -> Any:
    def cotangent(x: Any) -> Array | None:
        if not _is_inexact(x):
            return None
        real, *imag = (found[n] if n in found else xp.zeros(x.shape, dtype=n.spec.dtype) for n in x._planes)
        return Array(real._node, *((-plane)._node for plane in imag))

    return trees.map_leaves(cotangent, tree)


def reverse_pass(
    op: str, fn: Callable[..., Any], primals: Sequence[Any], has_aux: bool
) -> tuple[Any, Callable[..., Any], Any]:
    inputs, tape = _aliases(as_arrays(tuple(primals), op)), GradientTape()
    tape.watched.update(_planes(inputs))
    with context.changed(tapes=(*context.current().tapes, tape)):
        returned, aux = fn(*trees.frozen(snapshot(inputs))), None  # new handles, since `fn` may assign to them
        if has_aux:
            if not isinstance(returned, tuple | list) or len(returned) != 2:
                raise ArgumentError(f"{op}: with has_aux=True the function must return a pair, (value, anything)")
            returned, aux = returned
        returned = as_arrays(returned, op)
    outputs = snapshot(returned)

    def pullback(cotangents: Any) -> Any:
        return _cotangents(inputs, tape.backward(_contributions(op, outputs, cotangents)))

    return returned, pullback, aux


def vjp(fn: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn(*primals)`, and a function from a gradient at that result to a tuple of gradients at `primals`.

    With `has_aux`, `fn` returns a pair whose second item comes back third. An integer's gradient is None.

    >>> y, pullback = ts.vjp(lambda x: x * x, np.array([1.0, 2.0]))
    >>> np.asarray(pullback(np.array([1.0, 10.0]))[0]).tolist()
    [2.0, 40.0]
    """
    check_callable(fn, "vjp")
    result = reverse_pass("vjp", fn, primals, has_aux)
    return result if has_aux else result[:2]


def _positions(op: str, numbers: Sequence[int], count: int) -> list[int]:
    positions = [n % count for n in numbers if -count <= n < count]
    if len(set(positions)) != len(numbers):
        raise ArgumentError(f"{op}: {tuple(numbers)} must be distinct positions among the call's {count} arguments")
    return positions


def of_chosen(
    op: str, fn: Callable[..., Any], numbers: Sequence[int], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], Sequence[Any]]:
    """`fn` as a function of some of its arguments, and those."""
    positions = _positions(op, numbers, len(args))
    primals = as_arrays([args[n] for n in positions], op, (args, kwargs))
    for leaf in trees.flatten(primals)[0]:
        if leaf is not None and not _is_inexact(leaf):
            raise DTypeError(f"{op}: an argument of dtype {leaf.dtype} has no gradient; convert it to a float")

    def restricted(*chosen: Any) -> Any:
        replaced = dict(zip(positions, chosen, strict=True))
        return fn(*(replaced.get(n, x) for n, x in enumerate(args)), **kwargs)

    return restricted, primals


def _value_and_grad(op: str, fn: Callable[..., Any], argnums: Any, has_aux: bool) -> Callable[..., tuple[Any, Any]]:
    check_callable(fn, op)
    numbers, is_one = integers(op, "argnums", argnums), np.ndim(argnums) == 0

    @functools.wraps(fn, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        value, pullback, aux = reverse_pass(op, *of_chosen(op, fn, numbers, args, kwargs), has_aux)
        _check_scalar(op, value._held() if isinstance(value, trees.Holder) else value)
        gradients = pullback(1.0)
        return (value, aux) if has_aux else value, gradients[0] if is_one else gradients

    return differentiated


def _check_scalar(op: str, value: Any) -> None:
    if type(value) is not Array:
        raise ArgumentError(
            f"{op}: the function must return one scalar, not {type(value).__name__}; to return more, use has_aux=True"
        )
    if value.shape:
        raise ShapeError(f"{op}: the function must return a scalar, not shape {value.shape}; use ts.sum, or ts.vjp")
    if value.dtype.kind != "f":
        raise DTypeError(f"{op}: the function must return a real float, not {value.dtype}")


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """As `grad`, for a function that returns `(value, gradient)`, or with `has_aux` `((value, aux), gradient)`.

    >>> value, slope = ts.value_and_grad(lambda x: x * x)(3.0)
    >>> float(value), float(slope)
    (9.0, 6.0)
    """
    return _value_and_grad("value_and_grad", fn, argnums, has_aux)


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The gradient of a function with a scalar result, with respect to the arguments at `argnums`.

    Those may nest in lists, tuples and dicts, and their gradients nest alike. With `has_aux`, `fn` returns
    `(value, aux)` and its gradient `(gradient, aux)`. A complex argument's is df/dx - i df/dy, as in JAX.

    >>> float(ts.grad(ts.grad(lambda x: x * x * x))(2.0))
    12.0
    """
    both = _value_and_grad("grad", fn, argnums, has_aux)

    @functools.wraps(fn, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def stop_gradient(x: Any) -> Any:
    """The same arrays, nested or not, as constants to any gradient being taken.

    >>> float(ts.grad(lambda x: x * ts.stop_gradient(x))(3.0))
    3.0
    """
    arrays = as_arrays(x, "stop_gradient")
    return trees.map_leaves(lambda leaf: alias(leaf, STOP_GRADIENT) if _is_inexact(leaf) else leaf, arrays)


class CustomVJP:
    """A function whose gradient is given by `defvjp`."""

    def __init__(self, fn: Callable[..., Any], nondiff_argnums: Sequence[int]) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._fixed = fn, nondiff_argnums
        self._name = getattr(fn, "__name__", "custom_vjp")
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` returns `(result, saved)`; `bwd(*nondiff, saved, g)` a tuple with each argument's gradient."""
        check_callable(fwd, "defvjp")
        check_callable(bwd, "defvjp")
        self._rules = fwd, bwd

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(self._fn).bind(*args, **kwargs)
        bound.apply_defaults()
        fixed = sorted(_positions(self._name, self._fixed, len(bound.args)))
        args, kwargs = tuple(x if n in fixed else snapshot(x) for n, x in enumerate(bound.args)), bound.kwargs
        tape = watching_tape(trees.flatten((args, kwargs))[0])
        if tape is None:
            return self._as_one_step(args, kwargs, fixed) if is_recording() else self._fn(*args, **kwargs)
        if any(map(tape.watches, trees.flatten(([args[n] for n in fixed], kwargs))[0])):
            raise GradientError(
                f"{self._name}: a keyword-only argument, or one in nondiff_argnums, is being differentiated; "
                "make it an ordinary argument, or pass it through ts.stop_gradient"
            )
        return self._record(tape, args, kwargs, fixed)

    def _as_one_step(self, args: Sequence[Any], kwargs: dict[str, Any], fixed: list[int]) -> Any:
        """In the body of a loop or under `vmap`, the rule must wait for a gradient that may come later."""
        given = Nest({n: x for n, x in enumerate(args) if n not in fixed or Nest(x).planes})
        count = len(given.planes)

        def call(fn: Callable[..., Any], *planes: Array) -> Any:
            own = given.of(planes)
            return as_arrays(fn(*(own.get(n, x) for n, x in enumerate(args)), **kwargs), self._name)

        function, result = trace_nested(functools.partial(call, self._fn), given.specs)

        def rule(inputs: Arrays, cotangents: Partial, wanted: Flags) -> Partial:
            if any(wanted[count:]):
                raise GradientError(
                    f"{self._name}: an array that it closes over, or one in nondiff_argnums, is being differentiated; "
                    "make it an ordinary argument, or pass it through ts.stop_gradient"
                )
            pulled, found = trace_nested(
                lambda: pull_back(lambda xs: Nest(call(self, *xs)).planes, inputs[:count], wanted[:count], cotangents)
            )
            now = dict(zip(function.inputs, inputs, strict=True))  # what it closes over may since have been replaced
            return [*found.of(pulled([now.get(x._node, x) for x in pulled.captures])), *(None for _ in inputs[count:])]

        return result.of(WithRule(self._name, function, rule)([*given.planes, *function.captures]))

    def _record(self, tape: GradientTape, args: Sequence[Any], kwargs: dict[str, Any], fixed: list[int]) -> Any:
        if self._rules is None:
            raise GradientError(f"{self._name}: it has no gradient rule yet; call {self._name}.defvjp(fwd, bwd)")
        fwd, bwd = self._rules
        # To this tape alone, `fwd` works on constants. Outer ones differentiate it as they would any code.
        with context.changed(tapes=tuple(other for other in context.current().tapes if other is not tape)):
            unwatched = [x if n in fixed else _aliases(x) for n, x in enumerate(args)]
        returned = fwd(*unwatched, **kwargs)
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise ArgumentError(f"{self._name}: fwd must return a pair, (result, what bwd needs)")
        outputs = _aliases(as_arrays(returned[0], self._name))
        saved = trees.map_leaves(lambda leaf: snapshot(leaf) if type(leaf) is Array else leaf, returned[1])
        varying = [x for n, x in enumerate(args) if n not in fixed]

        def rule(found: Gradients) -> Iterator[Contribution]:
            given = bwd(*(args[n] for n in fixed), saved, _cotangents(outputs, found))
            if not isinstance(given, tuple | list) or len(given) != len(varying):
                raise ArgumentError(f"{self._name}: bwd must return a tuple of {len(varying)} gradients, or Nones")
            return _contributions(self._name, varying, given)

        tape.append(CustomStep(_planes(outputs), rule))
        return snapshot(outputs)


def custom_vjp(fn: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> CustomVJP:
    """Wrap `fn` so that `.defvjp(fwd, bwd)` gives its gradient, in place of the rules of the ops inside it.

    `fwd(*args)` returns `(result, saved)`. `bwd(*nondiff, saved, g)` returns a tuple with the gradient of each
    argument that is not in `nondiff_argnums`, where None means zero.

    >>> through = ts.custom_vjp(lambda x: x)
    >>> through.defvjp(lambda x: (x, None), lambda saved, g: (g / 2,))
    >>> float(ts.grad(through)(3.0))
    0.5
    """
    check_callable(fn, "custom_vjp")
    return CustomVJP(fn, integers("custom_vjp", "nondiff_argnums", nondiff_argnums))
