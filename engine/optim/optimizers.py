"""Optimisers as pure functions: parameters, gradients and state go in, and new parameters and state come out.

The state is a dict of arrays, the count of steps among them. So a jitted training step has one signature
for its whole life, and a checkpoint is `ts.save_parameters` of the parameters and the state.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from twinshade import functions as xp
from twinshade.core import context, trees
from twinshade.core.arrays import Array, ArrayLike, as_array, compute
from twinshade.core.options import coefficient, numbers
from twinshade.core.tree_paths import pair_leaves
from twinshade.functions.promotion import cast, has_wide
from twinshade.shared.dtypes import FLOAT64, INT32, floating
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError
from twinshade.shared.shapes import Shape

State = dict[str, Any]
Update = Callable[..., tuple[Array, ...]]  # from a parameter, its gradient and its slots, to the parameter and slots


@dataclass(frozen=True)
class Optimizer(ABC):
    """What all optimisers share. `learning_rate` is a number, or a function of the count of steps taken."""

    learning_rate: float | Array | Callable[[Array], ArrayLike] = 1e-3

    def __post_init__(self) -> None:
        if not callable(self.learning_rate) and type(self.learning_rate) is not Array:
            self._settle("learning_rate")

    @property
    @abstractmethod
    def _slots(self) -> tuple[str, ...]:
        """The names of the arrays kept for each parameter."""

    @abstractmethod
    def _update(self, rate: ArrayLike, step: Array) -> Update:
        """The rule for the `step`th step, counted from 1."""

    def init(self, params: Any) -> State:
        """The state before the first step. It is float32, or float64 for such a parameter."""

        def zeros(p: Any) -> Array | None:
            return None if p is None else xp.zeros_like(x := self._parameter(p), floating(x.dtype))

        state = {"step": xp.zeros((), dtype=INT32), **{slot: trees.map_leaves(zeros, params) for slot in self._slots}}
        if not context.current().tracing:
            compute(state)  # stored, as every later state will be, so that the first step's plan serves them all
        return state

    def update(self, params: Any, grads: Any, state: State) -> tuple[Any, State]:
        """The parameters and the state after one step. A parameter whose gradient is None stays as it is."""
        op = f"{type(self).__name__}.update"
        if not isinstance(state, dict) or set(state) != {"step", *self._slots}:
            raise ArgumentError(f"{op}: the arguments are (params, grads, state), with a state from this optimiser")
        taken = as_array(state["step"], op)
        step = taken + 1
        rate = self.learning_rate(taken) if callable(self.learning_rate) else self.learning_rate
        leaves, structure = trees.flatten(params)
        counted = xp.astype(step, FLOAT64) if has_wide(leaves) else step
        update = self._update(coefficient(op, "the learning rate", rate), counted)
        others = (grads, *(state[slot] for slot in self._slots))
        columns = [[leaf for _, leaf in pair_leaves(op, params, other)] for other in others]
        rows = [self._update_one(op, update, *row) for row in zip(leaves, *columns, strict=True)]
        new_params, *slots = (trees.unflatten(structure, (row[n] for row in rows)) for n in range(len(others)))
        return new_params, {"step": step, **dict(zip(self._slots, slots, strict=True))}

    def _update_one(self, op: str, update: Update, p: Any, g: Any, *slots: Any) -> tuple[Any, ...]:
        if p is None or g is None:
            return p, *slots
        p = self._parameter(p)
        arrays = [xp.astype(as_array(x, op), floating(p.dtype)) for x in (p, g, *slots)]
        for x in arrays:
            if x.shape != p.shape:
                raise ShapeError(f"{op}: a parameter of shape {p.shape} has a gradient or state of shape {x.shape}")
        new, *kept = update(*arrays)
        return xp.astype(new, p.dtype), *(cast(x, floating(p.dtype)) for x in kept)

    def _parameter(self, p: ArrayLike) -> Array:
        x = as_array(p, type(self).__name__)
        if x.dtype.kind != "f":
            raise DTypeError(f"{type(self).__name__}: parameters must be real floats, not {x.dtype}")
        return x

    def _settle(self, name: str, shape: Shape = (), below: float = math.inf) -> None:
        """Check a setting, and keep it as a float or a tuple of them, whatever kind of number was given."""
        op, given = type(self).__name__, getattr(self, name)
        value = numbers(op, name, given, shape, least=0)
        if np.shape(given) != shape or np.max(value) >= below:
            count = f"{shape[0]} numbers" if shape else "a number"
            raise ArgumentError(f"{op}: {name} must be {count} in [0, {below}), not {given!r}")
        object.__setattr__(self, name, tuple(value) if shape else value)


@dataclass(frozen=True)
class SGD(Optimizer):
    """Gradient descent with optional momentum, as `torch.optim.SGD`.

    >>> sgd = ts.optim.SGD(0.5, momentum=0.9)
    >>> params, state = sgd.update({"w": 3.0}, {"w": 2.0}, sgd.init({"w": 3.0}))
    >>> float(params["w"])
    2.0
    """

    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle("momentum")
        self._settle("weight_decay")
        if self.nesterov and not self.momentum:
            raise ArgumentError("SGD: nesterov=True needs a momentum above 0")

    @property
    def _slots(self) -> tuple[str, ...]:
        return ("velocity",) if self.momentum else ()

    def _update(self, rate: ArrayLike, step: Array) -> Update:
        def update(p: Array, g: Array, velocity: Array | None = None) -> tuple[Array, ...]:
            g = g + self.weight_decay * p if self.weight_decay else g
            if velocity is None:
                return (p - rate * g,)
            velocity = self.momentum * velocity + g
            return p - rate * (g + self.momentum * velocity if self.nesterov else velocity), velocity

        return update


@dataclass(frozen=True)
class Adam(Optimizer):
    """Steps scaled by running moments of the gradient, as `torch.optim.Adam`.

    >>> adam = ts.optim.Adam(0.5)
    >>> params, state = adam.update([3.0], [100.0], adam.init([3.0]))
    >>> round(float(params[0]), 4)
    2.5
    """

    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle("betas", (2,), below=1)
        self._settle("eps")
        self._settle("weight_decay")

    @property
    def _slots(self) -> tuple[str, ...]:
        return "mean", "square"

    def _decay(self, rate: ArrayLike, p: Array, g: Array) -> tuple[Array, Array]:
        return p, g + self.weight_decay * p

    def _update(self, rate: ArrayLike, step: Array) -> Update:
        first, second = self.betas
        # 1 - beta ** step, without the cancellation that would cost the early steps half their digits.
        mean_share, square_share = (-xp.expm1(step * math.log(beta)) if beta else 1.0 for beta in self.betas)
        stride, scale = rate / mean_share, 1 / xp.sqrt(square_share)

        def update(p: Array, g: Array, mean: Array, square: Array) -> tuple[Array, ...]:
            p, g = self._decay(rate, p, g) if self.weight_decay else (p, g)
            mean = first * mean + (1 - first) * g
            square = second * square + (1 - second) * g * g
            return p - stride * mean / (xp.sqrt(square) * scale + self.eps), mean, square

        return update


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly, as `torch.optim.AdamW`.

    >>> adamw = ts.optim.AdamW(0.5, weight_decay=0.5)
    >>> params, state = adamw.update([4.0], [0.0], adamw.init([4.0]))
    >>> float(params[0])
    3.0
    """

    weight_decay: float = 0.01

    def _decay(self, rate: ArrayLike, p: Array, g: Array) -> tuple[Array, Array]:
        return p * (1 - rate * self.weight_decay), g
