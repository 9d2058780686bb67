"""Language models against transformers, and GGUF files against llama.cpp if its programs are on the PATH."""

import json
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from language_models import (
    CORPUS,
    FAMILIES,
    add_byte_level_tokenizer,
    few,
    recorded,
    tiny_tokens,
    tokenizer,
    write_folder,
    write_gguf,
)
from pages import run_page
from scipy.special import log_softmax
from support import BACKENDS, ROOT, cached_file, sample, skip_if_unreachable

import twinshade as ts
from twinshade.text import sampling

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROSE = (ROOT / "LICENSE").read_text()
AWKWARD = f"{CORPUS} HTTPServer I'LL we've\t3.14159 a+b=$5 ...\r\n<|im_start|>x      y <s> z ${{q}} ½ 	\n\n\n end "


def error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def reference(source):
    return transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, attn_implementation="eager")


def logits_of(model, ids):
    with torch.no_grad():
        return model(torch.tensor([ids])).logits[0].numpy()


def llama(program, *arguments):
    if not shutil.which(f"llama-{program}"):
        pytest.skip(f"needs llama.cpp's llama-{program}")
    return subprocess.run([f"llama-{program}", *map(str, arguments)], capture_output=True, text=True, check=True)


@pytest.mark.parametrize(("family", "name"), sample([(family, name) for family in FAMILIES for name in BACKENDS], 2))
def test_families_as_published_and_as_saved_today(family, name, tmp_path, rng):
    model, ids = reference(write_folder(tmp_path / "old", family)), rng.integers(3, 300, 70).tolist()
    model.save_pretrained(shutil.copytree(tmp_path / "old", tmp_path / "new"))
    with ts.use_backend(name):
        for folder in ("old", "new"):
            lm = ts.text.load(tmp_path / folder)
            assert error(lm.logits(ids), logits_of(model, ids)) < 1e-4
        want = model.generate(torch.tensor([ids]), max_new_tokens=12, repetition_penalty=1.5)[0, len(ids) :].tolist()
        assert lm.generate(ids, 12, repetition_penalty=1.5) == lm.decode(want).rstrip("\ufffd")


@pytest.mark.parametrize("family", sample(FAMILIES))
def test_what_the_quick_tests_expect(family, tmp_path):
    model, ids = reference(write_folder(tmp_path, family)), tiny_tokens()
    assert error(few(logits_of(model, ids)), recorded(family)["logits"]) < 1e-4
    assert model.generate(torch.tensor([ids]), max_new_tokens=12)[0, len(ids) :].tolist() == recorded(family)["greedy"]


def test_the_text_model_inside_gemma_3(tmp_path, rng):
    text = json.loads((write_folder(tmp_path, "gemma3") / "config.json").read_text())
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Gemma3Config(text_config=text, vision_config=vision | {"image_size": 28, "patch_size": 14})
    model, ids = transformers.Gemma3ForConditionalGeneration(config).eval(), rng.integers(3, 300, 20).tolist()
    model.save_pretrained(tmp_path)
    assert error(ts.text.load(tmp_path).logits(ids), logits_of(model, ids)) < 1e-4


@pytest.mark.parametrize(
    "cuts", [{"top_k": 5}, {"top_p": 0.7}, {"min_p": 0.2}, {"top_k": 9, "top_p": 0.8, "min_p": 0.3}]
)
def test_sampling_draws_from_what_transformers_keeps(cuts, backend, rng):
    logits, draws = rng.normal(0, 1.5, (1, 24)).astype(np.float32), 4000
    warpers = {"top_k": "TopKLogitsWarper", "top_p": "TopPLogitsWarper", "min_p": "MinPLogitsWarper"}
    scores = torch.tensor(logits) / 0.8
    for name, value in cuts.items():
        scores = getattr(transformers, warpers[name])(value)(None, scores)
    want, how = scores.softmax(1)[0].numpy(), sampling.sampling_of({"temperature": 0.8, **cuts}, 24)
    tokens = sampling.choose(ts.asarray(logits.repeat(draws, 0)), None, ts.random.key(0), how)
    got = np.bincount(np.asarray(tokens), minlength=24) / draws
    assert ((got > 0) == (want > 0)).all() and np.abs(got - want).max() < 0.03


@pytest.mark.parametrize("name", sample(BACKENDS, 0))
def test_smollm2(name):
    with skip_if_unreachable():
        model, tokenizer = reference(SMOL), transformers.AutoTokenizer.from_pretrained(SMOL)
    messages = [{"role": "user", "content": "Tell me a long story about a lighthouse."}]
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)["input_ids"]
    want = model.generate(torch.tensor([ids]), max_new_tokens=64, do_sample=False)[0, len(ids) :]
    with ts.use_backend(name):
        lm = ts.text.load(f"hf://{SMOL}", cache_dtype="float32")
        assert lm.encode(messages) == ids
        assert error(lm.logits(ids), logits_of(model, ids)) < 1e-3
        assert lm.generate(messages, 64) == tokenizer.decode(want) and lm.usage.new_tokens == 64


@pytest.mark.parametrize("name", sample(["webgl"], 0))
def test_the_manual(name):
    with skip_if_unreachable():
        smol_folder()
    with ts.use_backend(name):
        page = run_page("text.md")
    assert "Paris" in page["answer"] and "three" in page["both"][0] and page["logits"].shape == (4, 49152)


def smol_folder():
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        hf_hub_download(SMOL, name)
    return Path(hf_hub_download(SMOL, "model.safetensors")).parent


def assert_same_token_ids(path, tmp_path):
    lm = ts.text.load(path)
    for text in (PROSE, AWKWARD):
        (tmp_path / "text").write_bytes(text.encode())
        theirs = llama("tokenize", "-m", path, "-f", tmp_path / "text", "--ids", "--no-escape", "--log-disable")
        assert lm.encode(text) == json.loads(theirs.stdout)


@pytest.mark.parametrize("pre", sample(["smollm", "llama-bpe", "qwen2", "tekken", "gpt-2", "default"]))
def test_byte_level_token_ids(pre, tmp_path):
    llama("tokenize", "--help")
    folder = write_folder(tmp_path, vocab_size=49152)
    path = write_gguf(
        folder, tmp_path / "m.gguf", add_tokenizer=lambda out, _: add_byte_level_tokenizer(out, smol_folder(), pre)
    )
    assert_same_token_ids(path, tmp_path)


@pytest.mark.parametrize("has_prefix", [True, False])
def test_sentencepiece_token_ids(has_prefix, tmp_path):
    """The pieces are the commonest parts of words. Runs of spaces all score the least, as Llama 2's do."""
    words = re.findall(r"▁?[^▁\n]+", PROSE.replace(" ", "▁"))
    parts = [word[a:b] for word in words for a in range(len(word)) for b in range(a + 1, min(a + 6, len(word)) + 1)]
    pieces, counts = np.unique(parts, return_counts=True)
    pieces = pieces[np.argsort(-counts, kind="stable")][:2000].tolist()
    spaces, raw = ["▁" * n for n in range(2, 17)], [f"<0x{n:02X}>" for n in range(256)]
    tokens = ["<unk>", "<s>", "</s>", *raw, *pieces, *spaces]

    def add_tokenizer(out, _):
        out.add_tokenizer_model("llama")
        out.add_token_list(tokens)
        out.add_token_scores([0.0] * 259 + [-float(n) for n in range(len(pieces))] + [-1e9] * len(spaces))
        out.add_token_types([2, 3, 3] + [6] * 256 + [1] * (len(pieces) + len(spaces)))
        out.add_add_space_prefix(has_prefix)

    path = write_gguf(write_folder(tmp_path, vocab_size=len(tokens)), tmp_path / "m.gguf", add_tokenizer=add_tokenizer)
    assert_same_token_ids(path, tmp_path)
    lm = ts.text.load(path)
    assert lm.decode(lm.encode(CORPUS)) == CORPUS


def assert_same_perplexity(path, tmp_path, size=128, chunks=2):
    """llama.cpp scores the second half of each chunk."""
    (tmp_path / "text").write_text(PROSE)
    done = llama(
        "perplexity", "-m", path, "-f", tmp_path / "text", "-c", size, "-b", size, "--chunks", chunks, "-ngl", 0
    )
    lm, losses = ts.text.load(path), []
    for ids in np.reshape(lm.encode(PROSE)[: size * chunks], (chunks, size)):
        losses += [-log_softmax(lm.logits(ids), 1)[np.arange(size // 2, size - 1), ids[size // 2 + 1 :]]]
    assert np.exp(np.mean(losses)) == pytest.approx(float(re.search(r"PPL = ([\d.]+)", done.stderr)[1]), rel=0.01)


@pytest.mark.parametrize("family", sample(["llama3", "qwen2", "qwen3", "gemma3"]))
def test_perplexity_of_each_family(family, tmp_path):
    changes = {"num_hidden_layers": 6, "sliding_window_pattern": 6} if family == "gemma3" else {}
    assert_same_perplexity(write_gguf(write_folder(tmp_path, family, **changes), tmp_path / "m.gguf"), tmp_path)


@pytest.mark.parametrize("kind", sample(["Q4_K_M", "Q8_0", "Q2_K", "Q5_K_M", "IQ4_XS"], 0))
def test_perplexity_of_smollm2(kind, tmp_path):
    llama("tokenize", "--help")
    add_tokenizer = partial(add_byte_level_tokenizer, pre="smollm")
    whole = cached_file(
        "smollm2-f16.gguf", lambda path: write_gguf(smol_folder(), path, lambda _: "F16", add_tokenizer)
    )
    llama("quantize", whole, tmp_path / "m.gguf", kind)
    assert len({tensor.tensor_type for tensor in gguf.GGUFReader(tmp_path / "m.gguf").tensors}) > 1
    assert_same_perplexity(tmp_path / "m.gguf", tmp_path)


@pytest.mark.parametrize("name", sample(["webgpu", "webgl"], 0))
def test_a_chat_of_ten_thousand_tokens(name, tmp_path):
    folder, messages = write_folder(tmp_path, max_position_embeddings=16384), []
    with ts.use_backend(name):
        lm = ts.text.load(folder)
        while lm.usage.prompt_tokens < 10_000:
            held = lm.usage.prompt_tokens
            messages.append({"role": "user", "content": PROSE[len(messages) * 200 :][:400]})
            ids, answer = lm.encode(messages), lm.generate(messages, 20)
            messages.append({"role": "assistant", "content": answer})
            assert lm.usage.reused_tokens >= held - 1
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    want = model.generate(torch.tensor([ids]), max_new_tokens=20, do_sample=False)[0, len(ids) :]
    assert answer and answer == tokenizer().decode(want.tolist()).rstrip("\ufffd")
