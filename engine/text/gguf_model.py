"""A model in one GGUF file or several, put in Hugging Face's terms."""

import mmap
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.text import gguf_tokenizer
from twinshade.text.checkpoint import Checkpoint, Stored, paired
from twinshade.text.config import Config, Rope, Settings, read_config, unsupported_family
from twinshade.text.gguf_header import Header
from twinshade.text.sources import Folder, shards

_FAMILIES = {"llama": "llama", "qwen2": "qwen2", "qwen3": "qwen3", "gemma3": "gemma3_text"}
_SETTINGS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.sliding_window": "sliding_window",
    "final_logit_softcapping": "final_logit_softcapping",
    "rope.freq_base": "rope_theta",
    "rope.freq_base_swa": "rope_local_base_freq",
}
_NAMES = {
    "blk": "layers",
    "token_embd": "embed_tokens",
    "output": "lm_head",
    "output_norm": "norm",
    "attn_norm": "input_layernorm",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    **{f"attn_{x}": f"self_attn.{x}_proj" for x in "qkv"},
    **{f"attn_{x}_norm": f"self_attn.{x}_norm" for x in "qk"},
    **{f"ffn_{x}": f"mlp.{x}_proj" for x in ("gate", "up", "down")},
}
_GEMMA_NAMES = _NAMES | {
    "post_attention_norm": "post_attention_layernorm",
    "ffn_norm": "pre_feedforward_layernorm",
    "post_ffw_norm": "post_feedforward_layernorm",
}
_SAMPLING = {"temp": "temperature", "penalty_repeat": "repetition_penalty"}
_SAMPLING |= {name: name for name in ("top_k", "top_p", "min_p")}


def read_gguf(folder: Folder, name: str) -> Checkpoint:
    first, *others = shards(name)
    _check_before_fetching(folder.peek(first), first)
    metadata, tensors = _read_file(folder.file(first))
    if (count := metadata.get("split.count") or 1) != 1 + len(others):
        raise ts.ModelError(f"{name} is one of {count!r:.20} parts; keep their names, as in x-00001-of-00002.gguf")
    for other in others:
        tensors |= _read_file(folder.file(other))[1]
    config = _config(metadata, tensors)
    names = _GEMMA_NAMES if config.is_gemma else _NAMES
    tensors = {".".join(names.get(part, part) for part in key.split(".")): x for key, x in tensors.items()}
    tokenizer = gguf_tokenizer.build(metadata, config.vocabulary)
    return Checkpoint(
        config,
        tensors if config.family == "llama" else paired(tensors, config.head_size),  # Llama's converter has done so
        norm_offset=0,
        tokenizer=tokenizer,
        template=metadata.get("tokenizer.chat_template"),
        special_tokens=gguf_tokenizer.special_tokens(metadata, tokenizer),
        end_tokens=gguf_tokenizer.end_tokens(metadata, tokenizer),
        defaults={own: metadata.get(f"general.sampling.{key}") for key, own in _SAMPLING.items()},
    )


def _family(architecture: Any) -> str:
    if not isinstance(architecture, str) or architecture not in _FAMILIES:
        raise unsupported_family(architecture)
    return _FAMILIES[architecture]


def _check_before_fetching(start: bytes, name: str) -> None:
    try:
        architecture = next(value for key, value in Header(start, name).metadata() if key == "general.architecture")
    except (ts.ModelError, StopIteration):
        return  # the whole file will tell
    _family(architecture)


def _read_file(path: Path) -> tuple[Settings, dict[str, Stored]]:
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    header = Header(data, str(path))
    metadata = dict(header.metadata())
    if "general.architecture" in metadata:  # of several parts, only the first has it
        _family(metadata["general.architecture"])
    return metadata, {
        name: Stored(x.format, x.shape, x.nbytes, partial(np.frombuffer, data, np.uint8, x.nbytes, x.start))
        for name, x in header.tensors(metadata.get("general.alignment", 32)).items()
    }


def _config(metadata: Settings, tensors: dict[str, Stored]) -> Config:
    family, prefix = _family(metadata.get("general.architecture")), f"{metadata['general.architecture']}."
    own = {key.removeprefix(prefix): value for key, value in metadata.items() if key.startswith(prefix)}
    if own.get("expert_count"):
        raise unsupported_family(f"{family} with experts")
    if "token_embd.weight" not in tensors:
        raise ts.ModelError("the GGUF file has no token_embd.weight, so it is not a whole language model")
    kind = own.get("rope.scaling.type", "linear")
    settings = {
        "model_type": family,
        "vocab_size": tensors["token_embd.weight"].shape[0],
        "tie_word_embeddings": "output.weight" not in tensors,
        "rope_scaling": {
            "rope_type": "default" if kind == "none" else kind,
            "factor": own.get("rope.scaling.factor") or own.get("rope.scale_linear") or 1,
            "original_max_position_embeddings": own.get("rope.scaling.original_context_length"),
        },
        "head_dim": None,
        "query_pre_attn_scalar": None,
        **{name: own[key] for key, name in _SETTINGS.items() if key in own},
    }
    config = read_config(settings)
    if own.get("rope.dimension_count", config.head_size) != config.head_size:
        raise ts.UnsupportedModelError("the model turns only a part of each head, which is not supported")
    if config.is_gemma and len(config.windows) == 62:  # the file does not say that the 27B model scales otherwise
        config = replace(config, score_scale=(config.width / config.heads) ** -0.5)
    if (divisors := tensors.get("rope_freqs.weight")) is not None:  # Llama 3's scaling
        if divisors.format != "float32" or divisors.shape != (config.head_size // 2,):
            raise ts.ModelError(f"rope_freqs.weight should hold {config.head_size // 2} float32 numbers")
        rope = Rope(tuple(config.rope.frequencies / divisors.read().view("<f4")), config.rope.gain)
        config = replace(config, rope=rope)
    return config
