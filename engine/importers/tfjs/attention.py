"""Keras's attention layers. Their inputs come in the order query, value, key."""

from functools import reduce

import twinshade as ts
from twinshade import Array
from twinshade.importers.arithmetic import plus
from twinshade.importers.tfjs.layer import Builder, Layer, Run
from twinshade.importers.values import known
from twinshade.shared.errors import UnsupportedModelError

Keywords = dict[str, list[Array]]


def _operands(inputs: tuple[Array, ...], keywords: Keywords) -> list[Array]:
    given = [*inputs, *(x for name in ("query", "value", "key") for x in keywords.get(name, ()))]
    return [*given, given[-1]][:3]


def _probabilities(scores: Array, allowed: list[Array], keywords: Keywords) -> Array:
    if "use_causal_mask" in keywords and known(keywords["use_causal_mask"][0]):
        allowed = [*allowed, ts.arange(scores.shape[-2])[:, None] >= ts.arange(scores.shape[-1])]
    return ts.nn.softmax(ts.where(reduce(ts.logical_and, allowed), scores, -1e9) if allowed else scores)


def _multi_head(layer: Layer) -> Run:
    if layer.get("attention_axes", [1]) not in ([1], 1):
        raise UnsupportedModelError("MultiHeadAttention over axes other than 1")
    folders = ("_?query", "_?key", "_?value", "attention_output|_?output_dense")
    weights = [layer.part(folder).weights(kernel=True, bias=layer.get("use_bias", True)) for folder in folders]

    def project(number: int, equation: str, x: Array) -> Array:
        kernel, bias = weights[number]()
        return plus(ts.einsum(equation, x, kernel), bias)

    def run(*inputs: Array, **keywords: list[Array]) -> list[Array]:
        query, value, key = _operands(inputs, keywords)
        query, key, value = (project(n, "btc,chd->bthd", x) for n, x in enumerate((query, key, value)))
        allowed = [
            *(ts.expand_dims(mask, axis=-3) for mask in keywords.get("attention_mask", ())),
            *(mask[:, None, :, None] for mask in keywords.get("query_mask", ())),
            *(mask[:, None, None, :] for name in ("value_mask", "key_mask") for mask in keywords.get(name, ())),
        ]
        shares = _probabilities(ts.einsum("bthd,bshd->bhts", query, key) * key.shape[-1] ** -0.5, allowed, keywords)
        return [project(3, "bthd,hd...->bt...", ts.einsum("bhts,bshd->bthd", shares, value)), shares]

    return run


def _single_head(layer: Layer) -> Run:
    is_additive, is_concat = layer.kind == "AdditiveAttention", layer.get("score_mode") == "concat"
    weights = layer.weights(scale=layer.get("use_scale", is_additive), concat_score_weight=is_concat)

    def run(*inputs: Array, **keywords: list[Array]) -> list[Array]:
        query, value, key = _operands(inputs, keywords)
        scale, factor = (1.0 if weight is None else weight for weight in weights())
        if is_additive or is_concat:
            sums = query[:, :, None] + key[:, None]
            scores = ts.sum(scale * ts.tanh(sums) if is_additive else factor * ts.tanh(scale * sums), axis=-1)
        else:
            scores = query @ ts.matrix_transpose(key) * scale
        masks = keywords.get("mask", [])
        shares = _probabilities(scores, [mask[:, None] for mask in masks[1:2]], keywords)
        return [shares @ value * masks[0][..., None] if masks else shares @ value, shares]

    return run


LAYERS: dict[str, Builder] = {
    "AdditiveAttention": _single_head,
    "Attention": _single_head,
    "MultiHeadAttention": _multi_head,
}
