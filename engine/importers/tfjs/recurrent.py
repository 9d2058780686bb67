"""Keras's recurrent layers: a cell, run along the second axis. The inputs of all steps are projected at once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import twinshade as ts
from twinshade import Array
from twinshade.importers import limits
from twinshade.importers.tfjs.layer import Builder, Layer, Run
from twinshade.importers.tfjs.operands import add_bias
from twinshade.shared.errors import UnsupportedModelError

States = list[Array]


class _Cell(NamedTuple):
    states: int  # how many; the first is the output
    gates: int
    project: Callable[[Array], Array]
    advance: Callable[[Array, States], States]  # from one step's projected input


def _gates(x: Array, count: int) -> list[Array]:
    size = x.shape[-1] // count
    return [x[..., n * size : (n + 1) * size] for n in range(count)]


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
            return add_bias(x @ kernel, bias[0] if bias is not None and bias.ndim == 2 else bias)
        window = {"strides": layer.get("strides", 1), "dilations": layer.get("dilation_rate", 1)}
        y = ts.nn.conv(ts.reshape(x, (-1, *x.shape[2:])), kernel, bias, padding=layer.get("padding", "valid"), **window)
        return ts.reshape(y, (*x.shape[:2], *y.shape[1:]))

    def simple(x: Array, states: States) -> States:
        return [activate(x + states[0] @ weights()[1])]

    def lstm(x: Array, states: States) -> States:
        (h, c), recurrent = states, weights()[1]
        i, f, g, o = _gates(x + (ts.nn.conv(h, recurrent, padding="same") if is_spatial else h @ recurrent), 4)
        c = gate(f) * c + gate(i) * activate(g)
        return [gate(o) * activate(c), c]

    def gru(x: Array, states: States) -> States:
        (h,), (_, recurrent, bias), (xz, xr, xh) = states, weights(), _gates(x, 3)
        if resets_after:
            hz, hr, hh = _gates(add_bias(h @ recurrent, None if bias is None else bias[1]), 3)
            candidate = gate(xr + hr) * hh
        else:
            hz, hr = _gates(h @ recurrent[:, : 2 * h.shape[-1]], 2)
            candidate = (gate(xr + hr) * h) @ recurrent[:, 2 * h.shape[-1] :]
        z = gate(xz + hz)
        return [z * h + (1 - z) * activate(xh + candidate)]

    if "LSTM" in kind:
        return _Cell(2, 4, project, lstm)
    return _Cell(1, 3, project, gru) if kind == "GRU" else _Cell(1, 1, project, simple)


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


def _scan(cell: _Cell, x: Array, states: States, mask: Array | None, backwards: bool) -> tuple[Array, States]:
    """Every step's output, in the order of the input, and the last states."""
    projected, outputs, length = cell.project(x), [], x.shape[1]
    shape = (x.shape[0], *projected.shape[2:-1], projected.shape[-1] // cell.gates)
    states = states or [ts.zeros(shape)] * cell.states
    for trip in limits.trips(length):
        time = ts.asarray(length - 1 - trip if backwards else trip)  # a uniform, so that all steps share programs
        new = cell.advance(ts.take(projected, time, axis=1), states)
        if mask is not None:
            present = _per_sample(ts.take(mask, time, axis=1), new[0])
            new = [ts.where(present, after, before) for after, before in zip(new, states, strict=True)]
        states = new
        outputs.append(states[0])
    return ts.stack(outputs[::-1] if backwards else outputs, axis=1), states


def _per_sample(mask: Array, like: Array) -> Array:
    return ts.reshape(mask, mask.shape + (1,) * (like.ndim - mask.ndim))


def _recurrent(layer: Layer) -> Run:
    if layer.get("time_major"):
        raise UnsupportedModelError(f"{layer.kind} with time_major")
    cells, backwards = list(map(_cell, _cell_layers(layer))), layer.get("go_backwards", False)

    def run(x: Array, *given: Array, **keywords: list[Array]) -> list[Array]:
        first, mask = keywords.get("initial_state", list(given)), keywords.get("mask", [None])[0]
        if layer.channels_first:
            x, first = ts.moveaxis(x, 2, -1), [ts.moveaxis(state, 1, -1) for state in first]
        last: States = []
        for cell in cells:
            x, states = _scan(cell, x, first[len(last) : len(last) + cell.states], mask, backwards)
            last += states
        if mask is not None and layer.get("zero_output_for_mask") and layer.is_keras3:
            x = ts.where(_per_sample(mask, x), x, 0)
        if layer.channels_first:
            x, last = ts.moveaxis(x, -1, 2), [ts.moveaxis(state, -1, 1) for state in last]
        if layer.get("return_sequences"):
            return [ts.flip(x, axis=1) if backwards else x, *last]
        return [last[-cells[-1].states], *last]

    return run


_MERGES: dict[str | None, Callable[[Array, Array], list[Array]]] = {
    "ave": lambda a, b: [(a + b) / 2],
    "concat": lambda a, b: [ts.concat([a, b], axis=-1)],
    "mul": lambda a, b: [a * b],
    "sum": lambda a, b: [a + b],
    None: lambda a, b: [a, b],
}


def _bidirectional(layer: Layer) -> Run:
    def direction(entry: dict[str, Any], folder: str, **changes: bool) -> Run:
        zeroed = entry["config"].get("return_sequences", False)
        config = entry["config"] | {"zero_output_for_mask": zeroed} | changes
        return _recurrent(layer.wrapping(entry | {"config": config}, folder))

    inner = layer["layer"]["config"]
    forward = direction(layer["layer"], "forward")
    backward = direction(
        layer.get("backward_layer", layer["layer"]), "backward", go_backwards=not inner.get("go_backwards")
    )
    merge = _MERGES[layer.config.get("merge_mode", "concat")]

    def run(x: Array, *given: Array, **keywords: list[Array]) -> list[Array]:
        first = keywords.pop("initial_state", list(given))
        a, *a_states = forward(x, *first[: len(first) // 2], **keywords)
        b, *b_states = backward(x, *first[len(first) // 2 :], **keywords)
        return [*merge(a, ts.flip(b, axis=1) if inner.get("return_sequences") else b), *a_states, *b_states]

    return run


_SINGLE = ("ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D", "GRU", "LSTM", "SimpleRNN")
LAYERS: dict[str, Builder] = {**dict.fromkeys((*_SINGLE, "RNN"), _recurrent), "Bidirectional": _bidirectional}
