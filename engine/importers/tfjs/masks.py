"""Keras's masks, which mark the steps of a sequence that are not padding, and how layers hand them on."""

from functools import reduce

import twinshade as ts
from twinshade.importers.tfjs.layer import Layer, Run

_KEEPING = """Activation ActivityRegularization AdditiveAttention AlphaDropout Attention BatchNormalization Dense
    Dropout ELU GaussianDropout GaussianNoise GroupNormalization Identity LayerNormalization LeakyReLU
    MultiHeadAttention PReLU RMSNormalization ReLU Softmax SpatialDropout1D ThresholdedReLU TimeDistributed
    UnitNormalization"""
_MERGING = ("Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract")


def rule(layer: Layer, is_masked: bool) -> Run | None:
    """The mask of the layer's first output, from its inputs and their masks; None if it has no mask."""
    if layer.kind == "Embedding" and layer.get("mask_zero"):
        return lambda x, mask: x != 0
    if layer.kind == "Masking":
        return lambda x, mask: present(layer, x)
    if not is_masked:
        return None
    if layer.kind == "Concatenate" and layer.get("axis") == 1:
        return lambda *inputs, mask: ts.concat(mask, axis=1)
    if layer.kind in _MERGING:
        either = layer.is_keras3 and layer.kind != "Concatenate"
        return lambda *inputs, mask: reduce(ts.logical_or if either else ts.logical_and, mask)
    gives_sequences = layer.get("layer", {}).get("config", layer.config).get("return_sequences")
    return (lambda *inputs, mask: mask[0]) if gives_sequences or layer.kind in _KEEPING.split() else None


def present(layer: Layer, x: ts.Array) -> ts.Array:
    return ts.any(x != layer.get("mask_value", 0), axis=-1)
