"""Keras's recurrent layers: a cell, run along the second axis.

The inputs of all steps are projected at once. Two directions that differ only in their weights share one loop.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import twinshade as ts
from twinshade import Array
from twinshade.importers import limits
from twinshade.importers.arithmetic import plus
from twinshade.importers.limits import RECURRENT_STEPS
from twinshade.importers.recurrence import Hold, Parts, State, gru_cell, lstm_cell, rnn_cell
from twinshade.importers.tfjs.layer import Builder, Layer, Run
from twinshade.shared.errors import UnsupportedModelError

States = list[Array]


class _Cell(NamedTuple):
    states: int  # how many; the first is the output
    gates: int
    project: Callable[[Array], Array]
    weights: Callable[[], list[Array]]  # those that the states meet
    advance: Callable[..., States]  # from one step's projected input, the states and the weights


def _cell(layer: Layer) -> _Cell:
    kind = layer.kind.removesuffix("Cell")
    if kind not in _SINGLE:
        raise UnsupportedModelError(layer.kind)
    weights = layer.weights(kernel=True, recurrent_kernel=True, bias=layer.get("use_bias", True))
    activate = layer.activation(default="tanh")
    gate = layer.activation("recurrent_activation", "sigmoid" if layer.is_keras3 else "hard_sigmoid")
    is_spatial, resets_after = kind.startswith("Conv"), layer.get("reset_after", False)

    def project(x: Array) -> Array:
        kernel, _, bias = weights()
        if not is_spatial:
            return plus(x @ kernel, bias[0] if bias is not None and bias.ndim == 2 else bias)
        window = {"strides": layer.get("strides", 1), "dilations": layer.get("dilation_rate", 1)}
        y = ts.nn.conv(ts.reshape(x, (-1, *x.shape[2:])), kernel, bias, padding=layer.get("padding", "valid"), **window)
        return ts.reshape(y, (*x.shape[:2], *y.shape[1:]))

    def own() -> list[Array]:
        _, recurrent, bias = weights()
        return [recurrent, bias[1]] if kind == "GRU" and resets_after and bias is not None else [recurrent]

    product = partial(ts.nn.conv, padding="same") if is_spatial else ts.matmul
    step: Callable[[Parts, Array, State, Hold], State]
    if "LSTM" in kind:
        states, gates, step, activations = 2, 4, partial(lstm_cell, order=(0, 3, 1, 2)), [gate, activate, activate]
    elif kind == "GRU":
        states, gates, step, activations = 1, 3, partial(gru_cell, linear_before_reset=resets_after), [gate, activate]
    else:
        states, gates, step, activations = 1, 1, rnn_cell, [activate]

    def advance(x: Array, state: States, recurrent: Array, bias: Array | None = None) -> States:
        return list(step(Parts(recurrent, bias, activations, product=product), x, state, lambda new, _: new))

    return _Cell(states, gates, project, own, advance)


def _cell_layers(layer: Layer) -> list[Layer]:
    """The cells of a layer, from the bottom up."""
    if layer.kind != "RNN":
        return [layer]
    cell = layer.wrapping(layer["cell"])
    if cell.kind != "StackedRNNCells":
        return [cell]
    members = cell.members(cell["cells"])
    if all(member.stored for member in members):
        return members
    folders = list(dict.fromkeys(path[:-1] for path in cell.stored))  # TF.js only numbers them
    return [
        replace(member, stored={path: x for path, x in cell.stored.items() if path[:-1] == folder})
        for member, folder in zip(members, folders, strict=True)
    ]


def _scan(
    cell: _Cell, weights: Sequence[Array], inputs: Array, states: States, mask: Array | None
) -> tuple[States, Array]:
    """The last states and every step's output, from projected inputs. Here time is the first axis."""
    limits.check_trips(inputs.shape[0])

    def step(states: States, row: tuple[Array, Array | None]) -> tuple[States, Array]:
        new, present = cell.advance(row[0], states, *weights), row[1]
        if present is not None:
            new = [ts.where(_per_sample(present, pair[0]), *pair) for pair in zip(new, states, strict=True)]
        return new, new[0]

    zeros = ts.zeros((*inputs.shape[1:-1], inputs.shape[-1] // cell.gates))
    return ts.scan(step, states or [zeros] * cell.states, (inputs, mask), unroll=RECURRENT_STEPS)


def _side_by_side(function: Callable[..., Any], calls: Sequence[Sequence[Any]]) -> list[Any]:
    """The results of several calls whose arguments have the same shapes, computed as one batch."""
    if len(calls) == 1:
        return [function(*calls[0])]
    results = ts.vmap(function)(*ts.tree_map(lambda *xs: None if xs[0] is None else ts.stack(xs), *calls))
    return [ts.tree_map(itemgetter(n), results) for n in range(len(calls))]


def _per_sample(mask: Array, like: Array) -> Array:
    return ts.reshape(mask, mask.shape + (1,) * (like.ndim - mask.ndim))


def _directions(layers: Sequence[Layer]) -> Callable[[Array, Sequence[States], Array | None], list[list[Array]]]:
    """Runs layers that differ only in their weights and directions, each from its own first states."""
    layer = layers[0]
    if layer.get("time_major"):
        raise UnsupportedModelError(f"{layer.kind} with time_major")
    levels = list(zip(*(map(_cell, _cell_layers(own)) for own in layers), strict=True))
    backwards = [own.get("go_backwards", False) for own in layers]

    def finish(x: Array, last: States, mask: Array | None) -> list[Array]:
        if mask is not None and layer.get("zero_output_for_mask") and layer.is_keras3:
            x = ts.where(_per_sample(mask, x), x, 0)
        if layer.channels_first:
            x, last = ts.moveaxis(x, -1, 2), [ts.moveaxis(state, -1, 1) for state in last]
        return [x if layer.get("return_sequences") else last[-levels[-1][0].states], *last]

    def run(x: Array, firsts: Sequence[States], mask: Array | None) -> list[list[Array]]:
        if layer.channels_first:
            x, firsts = ts.moveaxis(x, 2, -1), [[ts.moveaxis(state, 1, -1) for state in own] for own in firsts]
        xs = [ts.flip(x, axis=1) if back else x for back in backwards]
        masks = [ts.flip(mask, axis=1) if back and mask is not None else mask for back in backwards]
        lasts: list[States] = [[] for _ in layers]
        for cells in levels:
            own = slice(len(lasts[0]), len(lasts[0]) + cells[0].states)
            calls = [
                (
                    cell.weights(),
                    ts.moveaxis(cell.project(x), 1, 0),
                    first[own],
                    mask if mask is None else ts.moveaxis(mask, 1, 0),
                )
                for cell, x, first, mask in zip(cells, xs, firsts, masks, strict=True)
            ]
            results = _side_by_side(partial(_scan, cells[0]), calls)
            lasts = [last + states for last, (states, _) in zip(lasts, results, strict=True)]
            xs = [ts.moveaxis(y, 0, 1) for _, y in results]
        return list(map(finish, xs, lasts, masks))

    return run


def _recurrent(layer: Layer) -> Run:
    alone = _directions([layer])

    def run(x: Array, *given: Array, **keywords: list[Array]) -> list[Array]:
        return alone(x, [keywords.get("initial_state", list(given))], keywords.get("mask", [None])[0])[0]

    return run


_MERGES: dict[str | None, Callable[[Array, Array], list[Array]]] = {
    "ave": lambda a, b: [(a + b) / 2],
    "concat": lambda a, b: [ts.concat([a, b], axis=-1)],
    "mul": lambda a, b: [a * b],
    "sum": lambda a, b: [a + b],
    None: lambda a, b: [a, b],
}


def _bidirectional(layer: Layer) -> Run:
    def direction(entry: dict[str, Any], folder: str, **changes: bool) -> Layer:
        zeroed = entry["config"].get("return_sequences", False)
        config = entry["config"] | {"zero_output_for_mask": zeroed} | changes
        return layer.wrapping(entry | {"config": config}, folder)

    inner = layer["layer"]["config"]
    forward = direction(layer["layer"], "forward")
    backward = direction(
        layer.get("backward_layer", layer["layer"]), "backward", go_backwards=not inner.get("go_backwards")
    )
    own = {"name": None, "go_backwards": None}
    is_alike = forward.kind == backward.kind and {**forward.config, **own} == {**backward.config, **own}
    loops = [_directions([forward, backward])] if is_alike else [_directions([forward]), _directions([backward])]
    merge = _MERGES[layer.config.get("merge_mode", "concat")]

    def run(x: Array, *given: Array, **keywords: list[Array]) -> list[Array]:
        first, mask = keywords.get("initial_state", list(given)), keywords.get("mask", [None])[0]
        halves = [first[: len(first) // 2], first[len(first) // 2 :]]
        shares = [halves] if is_alike else [halves[:1], halves[1:]]
        results = (result for loop, share in zip(loops, shares, strict=True) for result in loop(x, share, mask))
        (a, *a_states), (b, *b_states) = results
        return [*merge(a, ts.flip(b, axis=1) if inner.get("return_sequences") else b), *a_states, *b_states]

    return run


_SINGLE = ("ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D", "GRU", "LSTM", "SimpleRNN")
LAYERS: dict[str, Builder] = {**dict.fromkeys((*_SINGLE, "RNN"), _recurrent), "Bidirectional": _bidirectional}
