"""A model as transformers saves it: safetensors, a tokenizer.json, and settings in JSON files."""

import json
import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.text.checkpoint import Checkpoint, Stored, need, paired
from twinshade.text.config import Settings, read_config
from twinshade.text.sources import Folder

_FORMATS = {"F32": ("float32", 4), "F16": ("float16", 2), "BF16": ("bfloat16", 2)}
_PREFIX = re.compile(r"^(model\.|language_model\.)*")


def read_safetensors(folder: Folder, name: str | None) -> Checkpoint | None:
    """None if the folder holds no such model. `name` is the file that the user pointed at, if any."""
    if len(settings := _read_json(folder, "config.json")) < 2:  # beside GGUF files it often holds the family alone
        return None
    config = read_config(settings)
    if not (files := _weight_files(folder, name)):
        return None
    tokenizer = _read_tokenizer(folder.file("tokenizer.json"))
    about, generation = _read_json(folder, "tokenizer_config.json"), _read_json(folder, "generation_config.json")
    special = _special_tokens({**_read_json(folder, "special_tokens_map.json"), **about})
    ends = generation.get("eos_token_id", settings.get("eos_token_id"))
    ends = [*(ends if isinstance(ends, list) else [ends]), tokenizer.token_to_id(special.get("eos_token", ""))]
    tensors = {key: tensor for file in files for key, tensor in _read_tensors(folder.file(file)).items()}
    return Checkpoint(
        config,
        paired(tensors, config.head_size),
        norm_offset=int(config.is_gemma),
        tokenizer=tokenizer,
        template=_template(folder, about),
        special_tokens=special,
        end_tokens=frozenset(n for n in ends if type(n) is int),
        defaults=_defaults(generation),
    )


def _read_json(folder: Folder, name: str) -> Settings:
    if (path := folder.find(name)) is None:
        return {}
    try:
        found = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ts.ModelError(f"{path} is truncated or damaged: {error}") from None
    if not isinstance(found, dict):
        raise ts.ModelError(f"{path} should hold a JSON object")
    return found


def _weight_files(folder: Folder, name: str | None) -> list[str]:
    if name and name.endswith(".safetensors") and not re.search(r"-\d+-of-\d+\.", name):
        return [name]
    if folder.find("model.safetensors"):
        return ["model.safetensors"]
    files = _read_json(folder, "model.safetensors.index.json").get("weight_map", {})
    if not isinstance(files, dict) or not all(re.fullmatch(r"[^/\\:\0]+", str(file)) for file in files.values()):
        raise ts.ModelError(f"the index in {folder.name} must map each tensor to a file beside it")
    return sorted(set(map(str, files.values())))


def _read_tensors(path: Path) -> dict[str, Stored]:
    library = need("safetensors")
    need("ml_dtypes")  # which gives NumPy its bfloat16
    try:
        file = library.safe_open(path, "numpy")
    except library.SafetensorError as error:
        raise ts.ModelError(f"{path} is truncated or damaged: {error}; download it again") from None
    tensors = {}
    for name in file.keys():  # noqa: SIM118  (it is no dict)
        kind, shape = file.get_slice(name).get_dtype(), tuple(file.get_slice(name).get_shape())
        if kind not in _FORMATS:
            raise ts.UnsupportedModelError(f"{path} holds {name!r:.80} as {kind}; only F32, F16 and BF16 are read")
        format, size = _FORMATS[kind]
        tensors[_PREFIX.sub("", name)] = Stored(format, shape, math.prod(shape) * size, partial(_bytes, file, name))
    return tensors


def _bytes(file: Any, name: str) -> Any:
    return file.get_tensor(name).reshape(-1).view(np.uint8)


def _read_tokenizer(path: Path) -> Any:
    library = need("tokenizers")
    try:
        tokenizer = library.Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
    except Exception as error:  # the library raises the bare class
        raise ts.ModelError(f"{path} is truncated or damaged: {error}") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _special_tokens(settings: Settings) -> dict[str, str]:
    found = {key: x.get("content") if isinstance(x, dict) else x for key, x in settings.items()}
    return {key: text for key, text in found.items() if key.endswith("_token") and isinstance(text, str)}


def _template(folder: Folder, about: Settings) -> Any:
    if path := folder.find("chat_template.jinja"):
        return path.read_text(encoding="utf-8-sig", errors="replace")
    found = about.get("chat_template") or _read_json(folder, "chat_template.json").get("chat_template")
    if isinstance(found, list):
        return next((x.get("template") for x in found if isinstance(x, dict) and x.get("name") == "default"), None)
    return found


def _defaults(generation: Settings) -> Settings:
    """As in transformers, a model samples only if it says so, and then from its best 50 tokens unless it says more."""
    always = {
        "repetition_penalty": generation.get("repetition_penalty"),
        "max_tokens": generation.get("max_new_tokens"),
    }
    if not generation.get("do_sample"):
        return always
    usual = {"temperature": 1.0, "top_k": 50, "top_p": None, "min_p": None}
    return always | {name: generation.get(name, default) for name, default in usual.items()}
