"""RNN, GRU and LSTM: their directions, layouts, lengths and activations."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import plus
from twinshade.importers.onnx.lowering import find_lowering, lowers
from twinshade.importers.onnx.ops.indexing import reverse_sequence
from twinshade.importers.onnx.ops.quantisation import dequantise, in_256_steps
from twinshade.importers.recurrence import Activation, Hold, Parts, State, gru_cell, lstm_cell, rnn_cell, run_cell

_OWN_ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "Affine": lambda x, alpha=1.0, beta=0.0: alpha * x + beta,
    "ScaledTanh": lambda x, alpha=1.0, beta=1.0: alpha * ts.tanh(beta * x),
}
# How many of alpha and beta each takes.
ACTIVATIONS = dict.fromkeys(("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"), 0)
ACTIVATIONS |= {"LeakyRelu": 1, "ThresholdedRelu": 1, "Elu": 1, "HardSigmoid": 2, "Affine": 2, "ScaledTanh": 2}
_SPELLINGS = {spelling: name for name in ACTIVATIONS for spelling in (name, name.lower())}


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
    cell: Callable[[Parts, Array, State, Hold], State],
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
    own = Parts(
        state_weights.mT,
        None if bias is None else bias[:, None, gates:],
        [_by_direction(functions[n :: len(defaults)][:directions]) for n in range(len(defaults))],
        lambda gate: gate if clip is None else ts.clip(gate, -clip, clip),
    )
    backwards = [n == 1 or direction == "reverse" for n in range(directions)]
    inputs = [
        plus(_in_order(x, lengths, back) @ input_weights[n].T, None if bias is None else bias[n, :gates])
        for n, back in enumerate(backwards)
    ]
    zeros = ts.zeros((directions, x.shape[1], hidden), dtype=x.dtype)
    history, finals = run_cell(
        partial(cell, own), ts.stack(inputs, axis=1), [zeros if s is None else s for s in initial], lengths
    )
    y = ts.stack([_in_order(history[:, n], lengths, back) for n, back in enumerate(backwards)], axis=1)
    return ts.moveaxis(y, 2, 0) if layout else y, *(ts.moveaxis(s, 0, layout) for s in finals)


def _by_direction(functions: Sequence[Any]) -> Activation:
    first = functions[0]
    if all((f.func, f.keywords) == (first.func, first.keywords) for f in functions):
        return first
    return lambda x: ts.stack([f(x[n]) for n, f in enumerate(functions)])


def _in_order(x: Array, lengths: Array | None, backwards: bool) -> Array:
    if not backwards:
        return x
    return ts.flip(x, axis=0) if lengths is None else reverse_sequence(x, lengths)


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
    return _recur(rnn_cell, ["Tanh"], x, w, r, bias, lengths, [initial], **options)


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
    cell = partial(gru_cell, linear_before_reset=bool(linear_before_reset))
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
    cell = partial(lstm_cell, peepholes=peepholes, input_forget=bool(input_forget))
    return _recur(cell, ["Sigmoid", "Tanh", "Tanh"], x, w, r, bias, lengths, [initial_h, initial_c], **options)


@lowers("com.microsoft.DynamicQuantizeLSTM", rest=_recur)
def quantised_lstm(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None,
    lengths: Array | None,
    initial_h: Array | None,
    initial_c: Array | None,
    peepholes: Array | None,
    w_scale: Array,
    w_zero: Array,
    r_scale: Array,
    r_zero: Array,
    *,
    input_forget: int = 0,
    **options: Any,
) -> tuple[Array, ...]:
    """The weights come transposed. The whole input is quantised for its product, and so is each row's state.

    ONNX Runtime quantises together the rows that fall to one of its threads, so only a batch of one agrees closely.
    """

    def weights(codes: Array, *parameters: Array) -> Array:
        scale, zero = (each.reshape((codes.shape[0], 1, -1)) for each in parameters)
        return dequantise(codes, scale, zero).mT

    def cell(own: Parts, from_input: Array, state: State, hold: Hold) -> State:
        rounded = in_256_steps(state[0], axis=2), state[1]
        new = lstm_cell(own, from_input, rounded, lambda new, _: new, peepholes, bool(input_forget))
        return list(map(hold, new, state))

    x, w, r = in_256_steps(x), weights(w, w_scale, w_zero), weights(r, r_scale, r_zero)
    return _recur(cell, ["Sigmoid", "Tanh", "Tanh"], x, w, r, bias, lengths, [initial_h, initial_c], **options)
