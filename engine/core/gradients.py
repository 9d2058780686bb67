"""The registry of gradient rules. Each rule stands beside its op's public function."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from twinshade.core.arrays import Array
from twinshade.shared.definitions.forms import Form
from twinshade.shared.definitions.op import Op
from twinshade.shared.errors import TwinshadeError

__all__ = ["GradientError"]

Rule = Callable[..., Array | None]
AnyRule = TypeVar("AnyRule", bound=Rule)

rules: dict[tuple[Op, int | None], Rule] = {}


class GradientError(TwinshadeError, TypeError, NotImplementedError):
    """A gradient cannot be followed: an op has no rule, or a value left the device on the way."""


class OpWithRules(Op):
    """An op made at run time. It finds its own rules by position, since the registry would keep it for ever."""

    def __init__(self, build: Callable[..., Form], name: str, find_rule: Callable[[int], Rule | None]) -> None:
        super().__init__(build, name)
        self.find_rule = find_rule


def gradient(op: Op, position: int | None = 0) -> Callable[[AnyRule], AnyRule]:
    """Register `rule(g, y, *arguments)` for the op's argument at `position`.

    `y` is the op's result and `g` the gradient with respect to it. The rule returns the argument's
    gradient, or None where that is truly zero. It may leave broadcast axes in place, and may return
    any float dtype. With `position=None` one rule serves every argument, and is called as
    `rule(position, g, y, *arguments)`. Rules see only real arrays: complex ones are two planes.
    """

    def register(rule: AnyRule) -> AnyRule:
        rules[op, position] = rule
        return rule

    return register


def no_gradient(*_: Any) -> None:
    """The rule of an argument that the result is piecewise constant in."""


def find_rule(op: Op, position: int) -> Rule | None:
    """The `rule(g, y, *arguments)` of one argument, if it has any."""
    if isinstance(op, OpWithRules):
        return op.find_rule(position)
    if (op, position) in rules:
        return rules[op, position]
    shared = rules.get((op, None))
    return shared if shared is None or shared is no_gradient else partial(shared, position)
