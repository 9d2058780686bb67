"""From a file's tensors to the decoder's weights on the device, one at a time.

Matrices that multiply the same input are stacked, so that one product serves them all. A `Matrix` is a list of runs of
rows: a new run starts where the format changes, or where one would outgrow what the device can bind.
"""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts
from twinshade.text.checkpoint import Checkpoint, Stored, packed_bytes
from twinshade.text.config import Config

Matrix = list[ts.Array]
Progress = Callable[[int, int], object]
Layer = dict[str, Any]  # a `Matrix` or a vector for each name in `_layer_parts` that the model has

QUANTIZED = {"q8": ("q8_0", "q8_0"), "q4": ("q4_0", "q8_0")}  # for the layers, and for the embedding and the head
_FLOATS = ("float32", "float16", "bfloat16")


class Weights(NamedTuple):
    embedding: Matrix
    layers: list[Layer]
    norm: ts.Array
    head: Matrix


class _Part(NamedTuple):
    """The tensors that are stacked into one weight, and the format in which the device is to hold each."""

    tensors: list[Stored]
    formats: list[str]
    offset: int

    @property
    def nbytes(self) -> int:
        return sum(map(packed_bytes, self.formats, (x.shape for x in self.tensors)))


def _layer_parts(c: Config) -> Iterator[tuple[str, dict[str, tuple[int, ...]]]]:
    """Each weight of a layer, with the names and shapes of its tensors."""
    queries, keys = c.heads * c.head_size, c.kv_heads * c.head_size
    products = {
        "qkv": ({"self_attn.q_proj": queries, "self_attn.k_proj": keys, "self_attn.v_proj": keys}, c.width),
        "out": ({"self_attn.o_proj": c.width}, queries),
        "gate_up": ({"mlp.gate_proj": c.hidden, "mlp.up_proj": c.hidden}, c.width),
        "down": ({"mlp.down_proj": c.width}, c.hidden),
    }
    for name, (rows, columns) in products.items():
        yield name, {f"{key}.weight": (n, columns) for key, n in rows.items()}
        yield f"{name}_bias", {f"{key}.bias": (n,) for key, n in rows.items()}
    norms = {"before_attention": "input", "before_mlp": "pre_feedforward" if c.is_gemma else "post_attention"}
    if c.is_gemma:
        norms |= {"after_attention": "post_attention", "after_mlp": "post_feedforward"}
    for name, key in norms.items():
        yield name, {f"{key}_layernorm.weight": (c.width,)}
    for name in ("q_norm", "k_norm") if c.is_gemma or c.family == "qwen3" else ():
        yield name, {f"self_attn.{name}.weight": (c.head_size,)}


def _parts(checkpoint: Checkpoint, quantize: str | None) -> list[dict[str, _Part]]:
    """The weights outside the layers, and then each layer's. Every shape is checked before any is read."""
    c, tensors = checkpoint.config, checkpoint.tensors
    inner, outer = QUANTIZED[quantize] if quantize else (None, None)

    def part(shapes: dict[str, tuple[int, ...]], format: str | None = None) -> _Part:
        for name, shape in shapes.items():
            if name not in tensors:
                raise ts.ModelError(f"the model's files lack the tensor {name}")
            if tensors[name].shape != shape:
                raise ts.ModelError(f"{name} has the shape {tensors[name].shape}, but the settings ask for {shape}")
        found = [tensors[name] for name in shapes]
        fits = format and len(shape) == 2 and shape[1] % 32 == 0
        formats = [str(format) if fits and x.format in _FLOATS else x.format for x in found]
        return _Part(found, formats, checkpoint.norm_offset if name.endswith("norm.weight") else 0)

    table = c.vocabulary, c.width
    is_under_head = c.is_tied and "embed_tokens.weight" not in tensors  # `safetensors.save_model` keeps that name
    embedding = "lm_head.weight" if is_under_head else "embed_tokens.weight"
    parts = [{"embedding": part({embedding: table}, outer), "norm": part({"norm.weight": (c.width,)})}]
    if not c.is_tied:
        parts[0]["head"] = part({"lm_head.weight": table}, outer)
    for n in range(len(c.windows)):
        parts.append({})
        for name, own in _layer_parts(c):
            shapes = {f"layers.{n}.{key}": shape for key, shape in own.items()}
            if not name.endswith("_bias") or shapes.keys() & tensors.keys():
                parts[-1][name] = part(shapes, inner)
    return parts


def load_weights(checkpoint: Checkpoint, quantize: str | None, progress: Progress) -> Weights:
    parts = _parts(checkpoint, quantize)
    total, done = sum(part.nbytes for group in parts for part in group.values()), 0
    groups: list[Layer] = []
    try:
        for group in parts:
            groups.append({})
            for name, part in group.items():
                groups[-1][name] = _matrix(part) if len(part.tensors[0].shape) == 2 else _vector(part)
                progress(done := done + part.nbytes, total)
    except ts.OutOfMemoryError:
        groups.clear()  # the error holds arrays too, so ours is raised once it is gone
    if not groups:
        ts.clear_caches()
        raise ts.OutOfMemoryError(
            f"the model's weights need {total:,} bytes, but {ts.current_device()} had no more room after {done:,}; "
            'choose a smaller model or file, or pack it with quantize="q4"'
        )
    outer, *layers = groups
    return Weights(outer["embedding"], layers, outer["norm"], outer.get("head") or outer["embedding"])


def _floats(data: Any, format: str) -> Any:
    if format == "bfloat16":
        return np.left_shift(data.view("<u2"), 16, dtype=np.uint32).view(np.float32)
    return data.view(format)


def _vector(part: _Part) -> ts.Array:
    if formats := set(part.formats).difference(_FLOATS):
        raise ts.UnsupportedModelError(f"the model holds a norm or a bias as {formats.pop()}, and not as floats")
    values = np.concatenate([_floats(x.read(), x.format) for x in part.tensors], dtype=np.float32)
    return ts.upload(values + part.offset)


def _matrix(part: _Part) -> Matrix:
    runs, columns = [], part.tensors[0].shape[1]
    for (format, wanted), same in groupby(zip(part.tensors, part.formats, strict=True), lambda x: (x[0].format, x[1])):
        data = [x.read().reshape(x.shape[0], -1) for x, _ in same]
        stacked = np.concatenate(data) if len(data) > 1 else data[0]
        most = max(_most_rows(columns, stacked.shape[1]) // 64 * 64, 1)
        for first in range(0, len(stacked), most):
            rows = stacked[first : first + most]
            if wanted == format:
                runs.append(ts.upload(ts.packed(rows, format, (len(rows), columns))))
            else:
                runs.append(ts.upload(ts.quantize(_floats(rows, format), wanted)))
    return runs


def _most_rows(columns: int, row_bytes: int) -> int:
    """In one array on the current device. A texel holds at least four of a matrix's elements."""
    limits = ts.current_device().limits
    most_bytes = min(limits.get(name, 2**30) for name in ("max-storage-buffer-binding-size", "max-buffer-size"))
    most_elements = min(4 * limits.get("GL_MAX_TEXTURE_SIZE", 2**14) ** 2, 2**30)
    return min(most_bytes // row_bytes, most_elements // columns)
