"""Users' own ops: the mechanism of the built-in ones, behind an ordinary Python signature."""

import functools
import inspect
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from twinshade.core import trees
from twinshade.core.arrays import Array, as_array
from twinshade.core.gradients import AnyRule, OpWithRules, Rule
from twinshade.core.ops import apply
from twinshade.shared.definitions.forms import Form, Map
from twinshade.shared.definitions.op import Op, identifier
from twinshade.shared.errors import ArgumentError, IndexingError, ShapeError, TraceError
from twinshade.shared.shapes import as_shape
from twinshade.transforms.given import check_callable

__all__ = ["op"]

# Python's and NumPy's own complaints name the class that they stumbled on.
_ADVICE = {
    "Expr": (
        "this is one element or uniform, not an array. Use Python's operators and the functions of ts.lang on it, "
        "such as ts.lang.exp(value); annotate a parameter with Input if it must be an array even when 0-d"
    ),
    "Input": "an op works on single elements. Read one with x[i, j], and use operators and ts.lang on that",
}
_STUMBLED_ON = re.compile(r"\b(Expr|Input)\b")
_ROLES = {"Input": "input", "Uniform": "uniform", "Expr": "uniform"}  # by annotation; Uniform is an alias of Expr


class _Signature(NamedTuple):
    """How a call's arguments, laid out in one row, reach the function."""

    parameters: tuple[str, ...]  # the one that takes each
    keywords: tuple[str, ...]  # of the last so many
    uniforms: tuple[int, ...]
    types: Hashable  # of everything in the options, since (1,) == (1.0,)

    def call(self, function: Callable[..., Any], row: Sequence[Any], *first: Any) -> Any:
        split = len(row) - len(self.keywords)
        return function(*first, *row[:split], **dict(zip(self.keywords, row[split:], strict=True)))


class CustomOp:
    """A function of arrays made by `ts.op`."""

    def __init__(self, build: Callable[..., Form]) -> None:
        functools.update_wrapper(self, build, updated=())
        self._build, self._signature = build, inspect.signature(build)
        self._name = identifier(getattr(build, "__name__", "op"))
        self._roles = {name: _annotated_role(parameter) for name, parameter in self._signature.parameters.items()}
        self._ops: dict[_Signature, Op] = {}
        self._rules: dict[str, Rule] = {}

    def __repr__(self) -> str:
        return f"<op {self._name}{self._signature}>"

    def __reduce__(self) -> str:
        return self._build.__qualname__  # as a function pickles

    def __call__(self, *args: Any, **kwargs: Any) -> Array:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentError(f"{self._name}: {error}; it takes {', '.join(self._roles)}") from None
        bound.apply_defaults()
        names, keywords = self._parameter_names(bound), tuple(bound.kwargs)
        given = (*bound.args, *bound.kwargs.values())
        roles = [self._roles[name] or _role_of(value) for name, value in zip(names, given, strict=True)]
        row = list(map(self._convert, names, roles, given))
        uniforms = tuple(position for position, role in enumerate(roles) if role == "uniform")
        signature = _Signature(names, keywords, uniforms, tuple(map(type, trees.flatten(row)[0])))
        try:
            return apply(self._ops.get(signature) or self._add_op(signature), *row)
        except (TypeError, AttributeError) as error:
            if isinstance(error, TraceError) or not (found := _STUMBLED_ON.search(str(error))):
                raise
            explained = TraceError(f"{self._name}: {error}: {_ADVICE[found[1]]}")
            raise explained.with_traceback(error.__traceback__) from None

    def gradient(self, parameter: str) -> Callable[[AnyRule], AnyRule]:
        """Register `rule(g, y, *arguments)`, which returns one parameter's gradient, or None for zero.

        `y` is the op's result, `g` the gradient with respect to it, and the arguments are the call's.
        """
        found = self._signature.parameters.get(parameter) if isinstance(parameter, str) else None
        if found is None or found.kind in (found.VAR_POSITIONAL, found.VAR_KEYWORD):
            raise ArgumentError(
                f"{self._name}.gradient: name one parameter of {self._name}{self._signature}, not {parameter!r}; "
                "for *args, use ts.custom_vjp"
            )

        def register(rule: AnyRule) -> AnyRule:
            self._rules[parameter] = rule
            return rule

        return register

    def _parameter_names(self, bound: inspect.BoundArguments) -> tuple[str, ...]:
        names: list[str] = []
        for name, parameter in self._signature.parameters.items():
            is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            names += [name] * (len(bound.arguments[name]) if is_variadic else 1)
        return tuple(names)

    def _convert(self, name: str, role: str, value: Any) -> Any:
        if role == "option" or value is None:
            return self._option(name, value)
        x = as_array(value, self._name)
        if role == "uniform" and x.shape:
            raise ShapeError(f"{self._name}: {name} is a Uniform, so it takes one number, not shape {x.shape}")
        return x

    def _option(self, name: str, value: Any) -> Hashable:
        if isinstance(value, list) or type(value) is tuple:
            return tuple(self._option(name, item) for item in value)
        if not isinstance(value, Hashable) or type(value) is Array:
            raise ArgumentError(
                f"{self._name}: {name} holds a {type(value).__name__}, which cannot be an option. Pass each array "
                "as an argument of its own, and options as numbers, strings or tuples"
            )
        return value.item() if isinstance(value, np.generic) else value

    def _add_op(self, signature: _Signature) -> Op:
        def build(*row: Any) -> Form:
            return self._checked(signature.call(self._build, row))

        built = OpWithRules(build, self._name, functools.partial(self._find_rule, signature))
        built.uniforms = {position: identifier(signature.parameters[position]) for position in signature.uniforms}
        return self._ops.setdefault(signature, built)

    def _find_rule(self, signature: _Signature, position: int) -> Rule | None:
        name = signature.parameters[position]

        def rule(g: Array, y: Array, *row: Any) -> Array | None:
            part = signature.call(self._rules[name], row, g, y)
            return None if part is None else as_array(part, f"{self._name}.gradient")

        return rule if name in self._rules else None

    def _checked(self, form: Form) -> Form:
        if isinstance(form, Map):
            shape = as_shape(self._name, form.shape)
            try:
                inspect.signature(form.element).bind(*shape)
            except TypeError:
                index = ", ".join(f"i{axis}" for axis in range(len(shape)))
                raise IndexingError(
                    f"{self._name}: the element of a result of shape {shape} is a function of {len(shape)} indices; "
                    f"write def element({index}), or element(*index) for any rank"
                ) from None
        return form


def _annotated_role(parameter: inspect.Parameter) -> str | None:
    words = re.findall(r"\w+", str(parameter.annotation))  # it may be a string, or a union with None
    return next((_ROLES[word] for word in words if word in _ROLES), None)


def _role_of(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return "uniform"
    if isinstance(value, Array | np.ndarray):
        return "input" if value.ndim else "uniform"  # under jit, a float arrives as a 0-d array
    return "option"


def op(build: Callable[..., Form]) -> CustomOp:
    """Make a function of arrays from one that states an element of the result, as a `ts.lang.Map` or `Reduce`.

    Arrays arrive as `Input`. Floats and 0-d arrays arrive as `Uniform`, so changing them compiles nothing.
    An annotation with either name overrides that. Anything else is an option, and is compiled in.

    >>> @ts.op
    ... def blend(x, weight=0.5):
    ...     return ts.lang.Map(x.shape, x.dtype, lambda i: x[i] + weight * x.get(i + 1))
    >>> np.asarray(blend(np.array([2.0, 4.0]))).tolist()
    [4.0, 4.0]
    """
    check_callable(build, "op")
    return CustomOp(build)
