"""What tells one decoder from another, read from settings with the names of a Hugging Face config.json."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import twinshade as ts

Settings = Mapping[str, Any]

_COMMON = {"rms_norm_eps": 1e-6, "rope_theta": 1e4}
_QWEN = {"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28}
_DEFAULTS: dict[str, Settings] = {  # of each family, for what its files may leave out
    "llama": {"max_position_embeddings": 2048},
    "mistral": {"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096},
    "qwen2": _QWEN,
    "qwen3": _QWEN | {"head_dim": 128},
    "gemma3_text": {
        "vocab_size": 262208,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "max_position_embeddings": 131072,
        "query_pre_attn_scalar": 256,
        "sliding_window": 4096,
        "sliding_window_pattern": 6,
        "rope_theta": 1e6,
        "rope_local_base_freq": 1e4,
        "tie_word_embeddings": True,
    },
}


@dataclass(frozen=True)
class Rope:
    """Each pair of a head's features turns by its frequency at each position, and is scaled by `gain`."""

    frequencies: tuple[float, ...]
    gain: float = 1.0


@dataclass(frozen=True)
class Config:
    family: str
    vocabulary: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    context: int
    epsilon: float
    score_scale: float
    logit_cap: float | None
    is_tied: bool  # whether the embedding also gives the logits
    windows: tuple[int | None, ...]  # for each layer, how many keys a query sees, if not all
    rope: Rope
    window_rope: Rope  # of the layers that have a window

    @property
    def is_gemma(self) -> bool:
        return self.family == "gemma3_text"


def unsupported_family(name: Any) -> ts.UnsupportedModelError:
    return ts.UnsupportedModelError(
        f"the model is of the family {name!r}; only Llama 2 and 3, Mistral, Qwen 2 and 3, and Gemma 3 are run"
    )


def read_config(given: Settings) -> Config:
    family = given.get("model_type")
    if given.get("quantization_config"):
        raise ts.UnsupportedModelError("the weights are quantised for another library; use the original or a GGUF file")
    if family == "gemma3":  # which has an image encoder too
        family, given = "gemma3_text", _table(given, "text_config")
    if not isinstance(family, str) or family not in _DEFAULTS:
        raise unsupported_family(family)
    settings = {**_COMMON, **_DEFAULTS[family], **given}
    is_gemma = family == "gemma3_text"
    name, usual = ("hidden_activation", "gelu_pytorch_tanh") if is_gemma else ("hidden_act", "silu")
    if settings.get(name) not in (None, usual):
        raise ts.UnsupportedModelError(f"the model's {name} is {settings[name]!r}; only {usual!r} is run")
    if settings.get("use_bidirectional_attention"):
        raise ts.UnsupportedModelError("the model attends in both directions, so it is an encoder and writes no text")

    width, heads = _count(settings, "hidden_size"), _count(settings, "num_attention_heads")
    kv_heads = _count(settings, "num_key_value_heads", heads)
    head_size = _count(settings, "head_dim", width // heads, most=2**12)
    if heads % kv_heads or head_size % 2:
        raise ts.ModelError(f"{heads} heads of {head_size} features cannot share {kv_heads} heads and turn in pairs")
    context = _count(settings, "max_position_embeddings")
    rope, window_rope = (_rope(each, head_size, context) for each in _rope_settings(settings, is_gemma))
    return Config(
        family,
        vocabulary=_count(settings, "vocab_size"),
        width=width,
        hidden=_count(settings, "intermediate_size"),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        context=context,
        epsilon=_number(settings, "rms_norm_eps"),
        score_scale=_number(settings, "query_pre_attn_scalar", head_size) ** -0.5,
        logit_cap=_number(settings, "final_logit_softcapping") if settings.get("final_logit_softcapping") else None,
        is_tied=bool(settings.get("tie_word_embeddings")),
        windows=_windows(settings, family),
        rope=rope,
        window_rope=window_rope,
    )


def _number(settings: Settings, name: str, default: float | None = None, most: float = 1e30) -> Any:
    value = default if settings.get(name) is None else settings[name]
    if type(value) not in (int, float) or not 1e-30 < value <= most:  # type: ignore[operator]
        raise ts.ModelError(f"the model's {name} is {value!r:.80}; it must be a positive number, at most {most:,}")
    return value


def _count(settings: Settings, name: str, default: int | None = None, most: int = 2**24) -> int:
    if (value := _number(settings, name, default, most)) % 1:
        raise ts.ModelError(f"the model's {name} is {value}; it must be a whole number")
    return int(value)


def _table(settings: Settings, name: str) -> Settings:
    if not isinstance(table := settings.get(name) or {}, dict):
        raise ts.ModelError(f"the model's {name} is {table!r:.80}; it must be a table of settings")
    return table


def _windows(settings: Settings, family: str) -> tuple[int | None, ...]:
    layers = range(_count(settings, "num_hidden_layers", most=2**10))
    is_off = family == "llama" or (family.startswith("qwen") and not settings.get("use_sliding_window"))
    if is_off or not settings["sliding_window"]:
        return (None,) * len(layers)
    if kinds := settings.get("layer_types"):
        if not isinstance(kinds, list) or len(kinds) != len(layers):
            raise ts.ModelError(f"the model's layer_types must list its {len(layers)} layers")
        slides = [kind == "sliding_attention" for kind in kinds]
    elif family == "gemma3_text":
        slides = [(n + 1) % _count(settings, "sliding_window_pattern") > 0 for n in layers]
    else:
        first = _count(settings, "max_window_layers") if family != "mistral" and settings["max_window_layers"] else 0
        slides = [n >= first for n in layers]
    return tuple(_count(settings, "sliding_window") if each else None for each in slides)


def _rope_settings(settings: Settings, is_gemma: bool) -> tuple[Settings, Settings]:
    """For the layers without a window and with one. transformers 5 saves them as `rope_parameters`."""
    given = _table(settings, "rope_scaling") or _table(settings, "rope_parameters")
    base = {name: settings.get(name) for name in ("rope_theta", "partial_rotary_factor")}
    full = {**base, **(_table(given, "full_attention") or given)}
    if not is_gemma:
        return full, full
    return full, {"rope_theta": settings["rope_local_base_freq"], **_table(given, "sliding_attention")}


def _rope(settings: Settings, size: int, context: int) -> Rope:
    if settings.get("partial_rotary_factor") not in (None, 1):
        raise ts.UnsupportedModelError("the model turns only a part of each head, which is not supported")
    base, pair = _number(settings, "rope_theta"), np.arange(size // 2)
    if base <= 1:
        raise ts.ModelError(f"the model's rope_theta is {base}; it must be more than 1")
    frequencies = base ** (-2 * pair / size)
    factor, trained = _number(settings, "factor", 1), _number(settings, "original_max_position_embeddings", context)
    gain = 1.0
    match settings.get("rope_type") or settings.get("type") or "default":
        case "default" | "dynamic":  # the latter differs only past the model's context
            slowed: Any = 0
        case "linear":
            slowed = 1
        case "llama3":
            turns = [_number(settings, name) for name in ("low_freq_factor", "high_freq_factor")]
            slowed = np.interp(frequencies * trained / math.tau, turns, [1, 0])
        case "yarn":
            turns = [_number(settings, "beta_fast", 32), _number(settings, "beta_slow", 1)]
            low, high = (size / 2 * math.log(trained / (n * math.tau), base) for n in turns)
            if settings.get("truncate", True):
                low, high = math.floor(low), math.ceil(high)
            slowed = np.interp(pair, [max(low, 0), min(high, size - 1)], [0, 1])
            growth, names = 0.1 * math.log(max(factor, 1)), ("mscale", "mscale_all_dim")
            over, under = [_number(settings, name) for name in names] if all(map(settings.get, names)) else (1, 0)
            gain = _number(settings, "attention_factor", (1 + over * growth) / (1 + under * growth))
        case kind:
            raise ts.UnsupportedModelError(f"the model's RoPE scaling, {kind!r:.80}, is not supported")
    return Rope(tuple(frequencies * (1 - slowed + slowed / factor)), gain)
