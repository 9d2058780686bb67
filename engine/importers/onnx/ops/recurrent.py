"""RNN, GRU and LSTM: one driver for directions, layouts and lengths, and a cell for each.

The input's share of every gate is one product over all of time. Only the state's share is left for the loop.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.limits import trips
from twinshade.importers.onnx.lowering import find_lowering, lowers
from twinshade.importers.onnx.ops.control import element
from twinshade.importers.onnx.ops.indexing import reverse_sequence
from twinshade.importers.onnx.ops.layers import plus

Activation = Callable[[Array], Array]
State = Sequence[Array]

_OWN_ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "Affine": lambda x, alpha=1.0, beta=0.0: alpha * x + beta,
    "ScaledTanh": lambda x, alpha=1.0, beta=1.0: alpha * ts.tanh(beta * x),
}
# How many of alpha and beta each takes.
ACTIVATIONS = dict.fromkeys(("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"), 0)
ACTIVATIONS |= {"LeakyRelu": 1, "ThresholdedRelu": 1, "Elu": 1, "HardSigmoid": 2, "Affine": 2, "ScaledTanh": 2}
_SPELLINGS = {spelling: name for name in ACTIVATIONS for spelling in (name, name.lower())}


class Direction(NamedTuple):
    """What a cell needs of one direction."""

    number: int
    weights: Array  # (hidden, gates * hidden)
    bias: Array | None  # the state's
    activations: Sequence[Activation]
    bounded: Activation  # holds a gate within the attribute `clip`


def named_activation(name: str, *parameters: float) -> Activation:
    lowering = find_lowering(name, version=1)
    function = lowering.function if lowering else _OWN_ACTIVATIONS[name]
    return partial(function, **dict(zip(("alpha", "beta"), parameters, strict=False)))


def _activations(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> list[Activation]:
    """Each that has an alpha or a beta takes the next one, while they last."""
    supplies, found = (list(alphas), list(betas)), []
    for name in map(_SPELLINGS.__getitem__, names):
        found.append(named_activation(name, *(supply.pop(0) for supply in supplies[: ACTIVATIONS[name]] if supply)))
    return found


@lowers(direction=("forward", "reverse", "bidirectional"), activations=_SPELLINGS)
def _recur(
    cell: Callable[[Direction, Array, State], State],
    defaults: Sequence[str],
    x: Array,
    input_weights: Array,
    state_weights: Array,
    bias: Array | None,
    lengths: Array | None,
    initial: Sequence[Array | None],
    *,
    direction: str = "forward",
    layout: int = 0,
    hidden_size: int = 0,
    clip: float | None = None,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
) -> tuple[Array, ...]:
    """All hidden states, then the last of each kind of state."""
    if layout:
        x, initial = ts.moveaxis(x, 1, 0), [s if s is None else ts.moveaxis(s, 1, 0) for s in initial]
    directions, gates, hidden = state_weights.shape
    functions = _activations(activations or list(defaults) * directions, activation_alpha, activation_beta)
    zeros = ts.zeros((x.shape[1], hidden), dtype=x.dtype)
    histories, finals = [], []
    for n in range(directions):
        own = Direction(
            n,
            state_weights[n].T,
            None if bias is None else bias[n, gates:],
            functions[n * len(defaults) : (n + 1) * len(defaults)],
            lambda gate: gate if clip is None else ts.clip(gate, -clip, clip),
        )
        backwards = n == 1 or direction == "reverse"
        inputs = plus(_in_order(x, lengths, backwards) @ input_weights[n].T, None if bias is None else bias[n, :gates])
        history, final = _run(partial(cell, own), inputs, [zeros if s is None else s[n] for s in initial], lengths)
        histories.append(_in_order(history, lengths, backwards))
        finals.append(final)
    y = ts.stack(histories, axis=1)
    return ts.moveaxis(y, 2, 0) if layout else y, *(ts.stack(kind, axis=layout) for kind in zip(*finals, strict=True))


def _in_order(x: Array, lengths: Array | None, backwards: bool) -> Array:
    if not backwards:
        return x
    return ts.flip(x, axis=0) if lengths is None else reverse_sequence(x, lengths)


def _run(
    cell: Callable[[Array, State], State], inputs: Array, state: State, lengths: Array | None
) -> tuple[Array, State]:
    """Past its own length, a row's state stays as it is and its history is zero."""
    history = []
    for time in trips(len(inputs)):
        new = cell(element(inputs, time), state)
        if lengths is not None:
            new = [ts.where(time < lengths[:, None], *pair) for pair in zip(new, state, strict=True)]
        state = new
        history.append(state[0])
    y = ts.stack(history) if history else state[0][None][:0]
    if lengths is None:
        return y, state
    lengths = lengths[:, None]
    return ts.where(ts.arange(len(y))[:, None, None] < lengths, y, 0), [ts.where(lengths > 0, s, 0) for s in state]


@lowers("RNN", rest=_recur)
def rnn(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    initial: Array | None = None,
    **options: Any,
) -> tuple[Array, ...]:
    def cell(own: Direction, from_input: Array, state: State) -> State:
        return [own.activations[0](own.bounded(plus(state[0] @ own.weights, own.bias, from_input)))]

    return _recur(cell, ["Tanh"], x, w, r, bias, lengths, [initial], **options)


@lowers("GRU", rest=_recur)
def gru(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    initial: Array | None = None,
    *,
    linear_before_reset: int = 0,
    **options: Any,
) -> tuple[Array, ...]:
    def cell(own: Direction, from_input: Array, state: State) -> State:
        (h,), (f, g) = state, own.activations
        xz, xr, xh = ts.split(from_input, 3, axis=1)
        hz, hr, hh = ts.split(plus(h @ own.weights, own.bias), 3, axis=1)
        update, reset = f(own.bounded(xz + hz)), f(own.bounded(xr + hr))
        if linear_before_reset:
            hh = reset * hh
        else:
            last = slice(2 * h.shape[1], None)
            hh = plus((reset * h) @ own.weights[:, last], None if own.bias is None else own.bias[last])
        return [(1 - update) * g(own.bounded(xh + hh)) + update * h]

    return _recur(cell, ["Sigmoid", "Tanh"], x, w, r, bias, lengths, [initial], **options)


@lowers("LSTM", rest=_recur)
def lstm(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    peepholes: Array | None = None,
    *,
    input_forget: int = 0,
    **options: Any,
) -> tuple[Array, ...]:
    def cell(own: Direction, from_input: Array, state: State) -> State:
        (h, c), (f, g, squash) = state, own.activations
        *gates, candidate = ts.split(plus(h @ own.weights, own.bias, from_input), 4, axis=1)

        def gate(number: int, memory: Array) -> Array:
            peep = None if peepholes is None else peepholes[own.number].reshape((3, -1))[number] * memory
            return f(own.bounded(plus(gates[number], peep)))

        admit = gate(0, c)
        c = (1 - admit if input_forget else gate(2, c)) * c + admit * g(own.bounded(candidate))
        return [gate(1, c) * squash(c), c]

    return _recur(cell, ["Sigmoid", "Tanh", "Tanh"], x, w, r, bias, lengths, [initial_h, initial_c], **options)
