"""RNN, GRU and LSTM, by the loop and the cells that all importers share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import plus
from twinshade.importers.pytorch.lowering import lowers
from twinshade.importers.recurrence import Activation, Hold, Parts, State, gru_cell, lstm_cell, rnn_cell, run_cell

Cell = Callable[[Parts, Array, State, Hold], State]


def _recur(
    cell: Cell, activations: Sequence[Activation], gates: Sequence[int], x: Array, initial: Array | Sequence[Array],
    weights: Sequence[Array], has_biases: bool, layers: int, dropout: float, training: bool, both_ways: bool,
    batch_first: bool, key: Array | None = None,
) -> tuple[Array, ...]:  # fmt: skip
    """`gates` lists PyTorch's gates in the cell's order. An LSTM's weights may end with a projection."""
    states = [initial] if isinstance(initial, Array) else initial
    ways, count = 1 + both_ways, len(weights) // (layers * (1 + both_ways))
    x, finals = ts.moveaxis(x, int(batch_first), 0), []

    def reordered(w: Array) -> Array:
        parts = ts.split(w, len(gates))
        return ts.concat([parts[gate] for gate in gates])

    for first in range(0, layers * ways, ways):
        if first and key is not None:
            x = ts.nn.dropout(x, dropout, ts.random.fold_in(key, first))
        own = [weights[n * count : (n + 1) * count] for n in range(first, first + ways)]
        inputs = [plus(x @ reordered(w[0]).T, reordered(w[2]) if has_biases else None) for w in own]
        bias = ts.stack([reordered(w[3])[None] for w in own]) if has_biases else None
        parts = Parts(ts.stack([reordered(w[1]).T for w in own]), bias, activations)
        step = partial(_projected, cell, ts.stack([w[-1].T for w in own])) if count % 2 else cell
        history, last = run_cell(
            partial(step, parts), ts.stack(_in_order(inputs), axis=1), [s[first : first + ways] for s in states], None
        )
        x = ts.concat(_in_order(ts.unstack(history, axis=1)), axis=-1)
        finals.append(last)
    return ts.moveaxis(x, 0, int(batch_first)), *(ts.concat(kind) for kind in zip(*finals, strict=True))


def _in_order(directions: Sequence[Array]) -> list[Array]:
    return [ts.flip(x, axis=0) if backwards else x for backwards, x in enumerate(directions)]


def _projected(cell: Cell, projection: Array, parts: Parts, from_input: Array, state: State, hold: Hold) -> State:
    h, c = cell(parts, from_input, state, hold)
    return [h @ projection, c]


_LAYERS = {
    "rnn_tanh": partial(_recur, rnn_cell, [ts.tanh], [0]),
    "rnn_relu": partial(_recur, rnn_cell, [ts.nn.relu], [0]),
    "gru": partial(_recur, gru_cell, [ts.nn.sigmoid, ts.tanh], [1, 0, 2]),
    "lstm": partial(_recur, lstm_cell, [ts.nn.sigmoid, ts.tanh, ts.tanh], [0, 3, 1, 2]),
}
for _name, _layer in _LAYERS.items():
    lowers(f"{_name}.input")(_layer)
    lowers(f"{_name}.dropping")(lambda *arguments, key, layer=_layer: layer(*arguments, key))


def _one_way(x: Array, weights: Sequence[Array], state: State, backwards: bool, has_biases: bool) -> tuple[Array, ...]:
    layout = has_biases, 1, 0.0, False, False, False
    weights = weights[: 4 if has_biases else 2]
    y, *finals = _LAYERS["lstm"](ts.flip(x, axis=0) if backwards else x, list(state), weights, *layout)
    return ts.flip(y, axis=0) if backwards else y, *finals


@lowers("mkldnn_rnn_layer")
def lstm_layer(x: Array, *rest: Any) -> tuple[Array, ...]:
    """What autograd makes of an LSTM, for each layer and direction. The last result is a workspace."""
    return *_one_way(x, rest[:4], rest[4:6], rest[6], rest[11]), ts.zeros(0)


@lowers("mkldnn_rnn_layer_backward")
def lstm_layer_backward(x: Array, *rest: Any) -> tuple[Array, ...]:
    results, pull = ts.vjp(lambda x, *own: _one_way(x, own[:4], own[4:], rest[12], rest[16]), x, *rest[:6])
    return pull(tuple(ts.zeros_like(y) if g is None else g for y, g in zip(results, rest[9:12], strict=True)))
