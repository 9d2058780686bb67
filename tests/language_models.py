"""Small language models with seeded weights, saved as transformers saves them or as llama.cpp's converter does."""

import json
from functools import cache
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

CORPUS = "The sky is blue, and the sea is blue too. It's 12345 naïve cafés!\n\n  日本語のテキスト 🙂 tell me why"
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SHAPE = {
    "vocab_size": 300,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "eos_token_id": 2,
}
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
YARN = {"factor": 4.0, "original_max_position_embeddings": 512}
FAMILIES = {
    "llama": {"model_type": "llama", "tie_word_embeddings": True},
    "llama3": {"model_type": "llama", "rope_scaling": {"rope_type": "llama3", **LLAMA3}},
    "mistral": {"model_type": "mistral", "sliding_window": 5},
    "qwen2": {"model_type": "qwen2", "rope_scaling": {"type": "yarn", **YARN}},
    "qwen3": {"model_type": "qwen3", "head_dim": 32},
    "gemma3": {
        "model_type": "gemma3_text",
        "sliding_window": 5,
        "sliding_window_pattern": 2,
        "query_pre_attn_scalar": 24,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        "tie_word_embeddings": True,
    },
}


@cache
def tokenizer():
    made = Tokenizer(models.BPE())
    made.pre_tokenizer, made.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    options = {"vocab_size": SHAPE["vocab_size"], "special_tokens": SPECIAL, "show_progress": False}
    made.train_from_iterator([CORPUS], trainers.BpeTrainer(initial_alphabet=alphabet, **options))
    return made


def random_weights(c):
    family, width, hidden, size = c["model_type"], c["hidden_size"], c["intermediate_size"], c["head_dim"]
    rows = {"q": c["num_attention_heads"] * size, "k": c["num_key_value_heads"] * size}
    rows["v"] = rows["k"]
    layer = {f"self_attn.{x}_proj.weight": (n, width) for x, n in rows.items()}
    layer |= {f"self_attn.{x}_proj.bias": (n,) for x, n in rows.items() if family == "qwen2"}
    layer |= {f"self_attn.{x}_norm.weight": (size,) for x in "qk" if family in ("qwen3", "gemma3_text")}
    layer |= {"self_attn.o_proj.weight": (width, rows["q"]), "mlp.down_proj.weight": (width, hidden)}
    layer |= {f"mlp.{x}_proj.weight": (hidden, width) for x in ("gate", "up")}
    norms = ["input", "post_attention", "pre_feedforward", "post_feedforward"][: 4 if family == "gemma3_text" else 2]
    layer |= {f"{x}_layernorm.weight": (width,) for x in norms}
    shapes = {f"model.layers.{n}.{key}": shape for n in range(c["num_hidden_layers"]) for key, shape in layer.items()}
    shapes |= {"model.embed_tokens.weight": (c["vocab_size"], width), "model.norm.weight": (width,)}
    if not c.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = c["vocab_size"], width
    rng = np.random.RandomState(0)  # whose stream is fixed, as recorded results need
    return {
        name: (rng.uniform(0.5, 1.5, shape) if "norm" in name else rng.normal(0, 0.2, shape)).astype(np.float32)
        for name, shape in shapes.items()
    }


def write_folder(folder, family="llama", dtype="float32", parts=1, **changes):
    config = SHAPE | FAMILIES[family] | changes
    weights = {name: x.astype(getattr(ml_dtypes, dtype, dtype)) for name, x in random_weights(config).items()}
    folder.mkdir(parents=True, exist_ok=True)
    files = {name: f"model-{n % parts + 1:05}-of-{parts:05}.safetensors" for n, name in enumerate(weights)}
    if parts == 1:
        files = dict.fromkeys(files, "model.safetensors")
    else:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))
    for file in set(files.values()):
        save_file({name: x for name, x in weights.items() if files[name] == file}, folder / file, {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE, "eos_token": SPECIAL[2]}))
    tokenizer().save(str(folder / "tokenizer.json"))
    return folder


def add_byte_level_tokenizer(out, folder, pre="gpt-2"):
    saved = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    tokens = sorted(saved["model"]["vocab"], key=saved["model"]["vocab"].get)
    special = {token["content"] for token in saved["added_tokens"]}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre(pre)
    out.add_token_list(tokens)
    out.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    out.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in saved["model"]["merges"]])
    out.add_bos_token_id(1)
    out.add_eos_token_id(2)
    out.add_chat_template(json.loads((folder / "tokenizer_config.json").read_text())["chat_template"])


def write_gguf(folder, path, kind=lambda name: "F32", add_tokenizer=add_byte_level_tokenizer, **writer_options):
    """The model in a folder of one safetensors file. `kind` gives each matrix's format from its GGUF name."""
    c = json.loads((folder / "config.json").read_text())
    architecture = c["model_type"].removesuffix("_text")
    size = c.get("head_dim", c["hidden_size"] // c["num_attention_heads"])
    out = gguf.GGUFWriter(path, architecture, **writer_options)
    out.add_context_length(c["max_position_embeddings"])
    out.add_embedding_length(c["hidden_size"])
    out.add_feed_forward_length(c["intermediate_size"])
    out.add_block_count(c["num_hidden_layers"])
    out.add_head_count(c["num_attention_heads"])
    out.add_head_count_kv(c["num_key_value_heads"])
    out.add_key_length(size)
    out.add_value_length(size)
    out.add_layer_norm_rms_eps(c["rms_norm_eps"])
    out.add_rope_freq_base(c["rope_theta"])
    if c.get("sliding_window"):
        out.add_sliding_window(c["sliding_window"])
    scaling = c.get("rope_scaling") or {}
    if scaling.get("rope_type") == "llama3":
        turns = (
            c["rope_theta"] ** -(np.arange(0, size, 2) / size) * LLAMA3["original_max_position_embeddings"] / 2 / np.pi
        )
        kept = np.clip((turns - 1) / 3, 0, 1)
        out.add_tensor("rope_freqs.weight", (1 / (kept + (1 - kept) / LLAMA3["factor"])).astype(np.float32))
    elif scaling:
        out.add_rope_scaling_type(gguf.RopeScalingType(scaling.get("type", "linear")))
        out.add_rope_scaling_factor(scaling["factor"])
        out.add_rope_scaling_orig_ctx_len(scaling.get("original_max_position_embeddings", 2048))
    add_tokenizer(out, folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], c["num_hidden_layers"])
    for name, x in load_file(folder / "model.safetensors").items():
        x, name = x.astype(np.float32), names.get_name(name, (".weight", ".bias"))
        if architecture == "llama" and name.endswith(("attn_q.weight", "attn_k.weight")):
            x = x.reshape(-1, 2, size // 2, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
        if architecture == "gemma3" and "norm" in name:
            x = x + 1
        own = gguf.GGMLQuantizationType[kind(name) if x.ndim == 2 else "F32"]
        out.add_tensor(name, gguf.quantize(x, own), raw_dtype=own)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    return path


def tiny_tokens():
    return np.random.RandomState(1).randint(3, SHAPE["vocab_size"], 23).tolist()


def recorded(family):
    """What transformers gives for `tiny_tokens`: a few logits of each seventh, and its greedy continuation."""
    return json.loads(Path(__file__).with_suffix(".json").read_text())[family]


def few(logits):
    return logits[1::7, :6]
