"""The loop of a recurrent layer, and a cell for each kind.

The input's share of every gate is one product over all of time. Only the state's share is left for the loop,
in which the directions run side by side, as the first axis of every array. A cell needs only the last axis.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import plus
from twinshade.importers.limits import RECURRENT_STEPS, check_trips

Activation = Callable[[Array], Array]
State = Sequence[Array]
Hold = Callable[[Array, Array], Array]  # of a new state and the old, the one that each row keeps


class Parts(NamedTuple):
    """What a cell needs."""

    weights: Array  # (directions, hidden, gates * hidden)
    bias: Array | None  # the state's
    activations: Sequence[Activation]
    bounded: Activation = lambda gate: gate  # holds a gate within ONNX's `clip`
    product: Callable[[Array, Array], Array] = ts.matmul  # of a state and the weights


def run_cell(
    cell: Callable[[Array, State, Hold], State], inputs: Array, state: State, lengths: Array | None
) -> tuple[Array, State]:
    """Past its own length, a row's state stays as it is and its history is zero."""
    check_trips(inputs.shape[0])
    live = None if lengths is None else ts.arange(inputs.shape[0])[:, None, None, None] < lengths[:, None]

    def step(state: State, row: tuple[Array, Array | None]) -> tuple[State, Array]:
        def hold(new: Array, old: Array) -> Array:
            return ts.astype(new if row[1] is None else ts.where(row[1], new, old), old.dtype)

        new = cell(row[0], state, hold)
        return new, new[0]

    state, y = ts.scan(step, state, (inputs, live), unroll=RECURRENT_STEPS)
    if lengths is None:
        return y, state
    return ts.where(live, y, 0), [ts.where(lengths[:, None] > 0, s, 0) for s in state]


def rnn_cell(own: Parts, from_input: Array, state: State, hold: Hold) -> State:
    (h,), (f,) = state, own.activations
    return [hold(f(own.bounded(plus(own.product(h, own.weights), own.bias, from_input))), h)]


def gru_cell(own: Parts, from_input: Array, state: State, hold: Hold, linear_before_reset: bool = True) -> State:
    """Its gates are in the order update, reset, candidate."""
    (h,), (f, g) = state, own.activations
    xz, xr, xh = ts.split(from_input, 3, axis=-1)
    hz, hr, hh = ts.split(plus(own.product(h, own.weights), own.bias), 3, axis=-1)
    update, reset = f(own.bounded(xz + hz)), f(own.bounded(xr + hr))
    if linear_before_reset:
        hh = reset * hh
    else:
        last = slice(2 * h.shape[-1], None)
        hh = plus(own.product(reset * h, own.weights[..., last]), None if own.bias is None else own.bias[..., last])
    return [hold((1 - update) * g(own.bounded(xh + hh)) + update * h, h)]


def lstm_cell(
    own: Parts,
    from_input: Array,
    state: State,
    hold: Hold,
    peepholes: Array | None = None,
    input_forget: bool = False,
    order: Sequence[int] = (0, 1, 2, 3),
) -> State:
    """`order` gives the places of its gates: input, output, forget and candidate."""
    (h, c), (f, g, squash) = state, own.activations
    stored = ts.split(plus(own.product(h, own.weights), own.bias, from_input), 4, axis=-1)
    *gates, candidate = (stored[place] for place in order)

    def gate(number: int, memory: Array) -> Array:
        peep = None if peepholes is None else ts.split(peepholes[:, None], 3, axis=-1)[number] * memory
        return f(own.bounded(plus(gates[number], peep)))

    admit = gate(0, c)
    c = hold((1 - admit if input_forget else gate(2, c)) * c + admit * g(own.bounded(candidate)), c)
    return [hold(gate(1, c) * squash(c), h), c]
