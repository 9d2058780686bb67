"""Language models, mostly with random weights and beside llama.cpp's Vulkan backend on the same GGUF file.

llama.cpp's programs must be on the PATH.
"""

import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Iterator
from functools import partial
from math import prod
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts

from .measuring import ROOT, Row, Unavailable, check, chosen, each, need, use


class Shape(NamedTuple):
    width: int
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    vocabulary: int


LLAMA_1B, LLAMA_8B = Shape(2048, 8192, 16, 32, 8, 128256), Shape(4096, 14336, 32, 32, 8, 128256)
CASES = {kind: (LLAMA_1B, kind) for kind in ("Q4_K_M", "Q8_0", "F16")} | {"8B": (LLAMA_8B, "Q4_K_M")}
NEW, PROMPT, DEPTH, RUNS = 128, 512, 4096, 3
SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "seed": 0}  # llama.cpp's defaults
NO_TENSOR_CORES = {"GGML_VK_DISABLE_COOPMAT": "1", "GGML_VK_DISABLE_COOPMAT2": "1"}
PEER = "llama.cpp"


def _llama(program: str, *arguments: object, **environment: str) -> subprocess.CompletedProcess[str]:
    if not shutil.which(f"llama-{program}"):
        raise Unavailable(f"needs llama.cpp's llama-{program} on the PATH")
    return _run(f"llama-{program}", *arguments, **environment)


def _run(*command: object, **environment: str) -> subprocess.CompletedProcess[str]:
    options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "capture_output": True, "errors": "replace"}
    return subprocess.run(list(map(str, command)), env=os.environ | environment, check=True, **options)


def _add_tokenizer(out: Any, size: int) -> None:
    """Every byte, then pairs and triples of them, so that it takes about as long to load as a real one."""
    singles = sorted(need("tokenizers").pre_tokenizers.ByteLevel.alphabet())
    pairs = itertools.product(singles, singles)
    triples = ((a + b, c) for a, b, c in itertools.product(singles, repeat=3))
    merges = list(itertools.islice(itertools.chain(pairs, triples), size - 257))
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("gpt-2")
    out.add_token_list([*singles, *map("".join, merges), "<|endoftext|>"])
    out.add_token_types([1] * (size - 1) + [3])
    out.add_token_merges(list(map(" ".join, merges)))
    out.add_bos_token_id(size - 1)
    out.add_eos_token_id(size - 1)


def _tensors(s: Shape, is_tied: bool) -> dict[str, tuple[int, ...]]:
    keys = s.width // s.heads * s.kv_heads
    rows = {"attn_q": s.width, "attn_k": keys, "attn_v": keys, "attn_output": s.width}
    layer = {name: (n, s.width) for name, n in (rows | {"ffn_gate": s.hidden, "ffn_up": s.hidden}).items()}
    layer |= {"ffn_down": (s.width, s.hidden), "attn_norm": (s.width,), "ffn_norm": (s.width,)}
    shapes = {f"blk.{n}.{name}": shape for n in range(s.layers) for name, shape in layer.items()}
    shapes |= {"token_embd": (s.vocabulary, s.width), "output_norm": (s.width,)}
    shapes |= {} if is_tied else {"output": (s.vocabulary, s.width)}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def _write(path: Path, s: Shape, tensors: Iterator[tuple[str, np.ndarray, Any]]) -> None:
    """Each tensor has a name, its data, and its type if the data is bytes."""
    out = need("gguf").GGUFWriter(path, "llama")
    out.add_context_length(8192)
    out.add_embedding_length(s.width)
    out.add_feed_forward_length(s.hidden)
    out.add_block_count(s.layers)
    out.add_head_count(s.heads)
    out.add_head_count_kv(s.kv_heads)
    out.add_layer_norm_rms_eps(1e-5)
    _add_tokenizer(out, s.vocabulary)
    for name, data, kind in tensors:
        out.add_tensor(name, data, raw_dtype=kind)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def _file(folder: str, shape: Shape, kind: str) -> Path:
    """llama.cpp quantises a thin model of the same depth, and so picks each tensor's type. Quantising the whole would
    take minutes, so each of its tensors is drawn at random from the thin one's runs of 256 weights.
    """
    _llama("bench", "--help")
    plain, quantised, path = (Path(folder, f"{shape.width}-{kind}{end}.gguf") for end in ("-plain", "-thin", ""))
    thin, rng, is_tied = shape._replace(width=256, hidden=256), np.random.default_rng(0), shape is not LLAMA_8B

    def random(name: str, size: tuple[int, ...]) -> tuple[str, np.ndarray, Any]:
        return name, rng.normal(0, 0.02, size).astype("f2") if len(size) == 2 else np.ones(size, "f4"), None

    def widened(x: Any, size: tuple[int, ...]) -> tuple[str, np.ndarray, Any]:
        if len(size) == 1:
            return random(x.name, size)
        drawn = x.data.view(np.uint8).take(rng.integers(len(x.data), size=prod(size) // 256), axis=0)
        return x.name, drawn.reshape(size[0], -1), x.tensor_type

    if not path.exists():
        _write(plain, thin, itertools.starmap(random, _tensors(thin, is_tied).items()))
        _llama("quantize", plain, quantised, kind)
        sizes = _tensors(shape, is_tied)
        _write(path, shape, (widened(x, sizes[x.name]) for x in need("gguf").GGUFReader(quantised).tensors))
    return path


def _their_ms(path: Path, *arguments: object, **environment: str) -> list[float]:
    """For a token of each test. The first of its runs may pay for compiling, so this is the median of the others."""
    done = _llama("bench", "-m", path, "-ngl", 99, "-fa", 1, "-r", RUNS + 1, "-o", "json", *arguments, **environment)
    tests = json.loads(done.stdout)
    if not all("Vulkan" in test["backends"] and test["gpu_info"] for test in tests):
        raise Unavailable("needs a llama.cpp that finds the GPU through Vulkan")
    return [1e3 / statistics.median(test["samples_ts"][1:]) for test in tests]


def _perplexity(lm: ts.text.LanguageModel, ids: list[int], first: int = 0) -> float:
    """Of the tokens after the one at `first`."""
    logits = lm.logits(ids)[first:-1].astype(float)
    return np.exp(np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(logits)), ids[first + 1 :]]))


def _check(lm: ts.text.LanguageModel, path: Path, size: int = 128) -> None:
    """By the perplexity of the second half of a text, which random weights make differ from one model to the next."""
    done = _llama("perplexity", "-m", path, "-f", ROOT / "LICENSE", "-c", size, "-b", size, "--chunks", 1, "-ngl", 99)
    ours = _perplexity(lm, lm.encode((ROOT / "LICENSE").read_text())[:size], size // 2)
    check(ours, float(re.findall(r"PPL = ([\d.]+)", done.stderr)[0]), "perplexity", 0.01)


def _tokens(count: int, seed: int = 0) -> list[int]:
    return np.random.default_rng(seed).integers(256, size=count).tolist()


def _generating_ms(lm: ts.text.LanguageModel, depth: int, new: int = NEW, **sampling: Any) -> float:
    times = []
    for _ in range(RUNS + 1):
        lm.generate(_tokens(depth + 1), new + 1, **sampling)
        times.append(lm.usage.seconds * 1e3 / (lm.usage.new_tokens - 1))
    return statistics.median(times[1:])


def _reading_ms(lm: ts.text.LanguageModel) -> float:
    times = []
    for run in range(RUNS + 1):
        lm.generate(_tokens(DEPTH) + _tokens(PROMPT, run + 1), 1)
        times.append(lm.usage.prompt_seconds * 1e3 / (lm.usage.prompt_tokens - lm.usage.reused_tokens))
    return statistics.median(times[1:])


def _speed(folder: str, case: tuple[Shape, str]) -> Iterator[Row]:
    shape, kind = case
    path, is_small = _file(folder, shape, kind), shape is not LLAMA_8B
    name, context = f"{'1B' if is_small else '8B'} {kind}", DEPTH + PROMPT + NEW
    ts.clear_caches()
    before = ts.memory().peak_bytes
    tracemalloc.start()
    lm = ts.text.load(path, context=context)
    host = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    _check(lm, path)
    shallow, deep = _their_ms(path, "-p", 0, "-n", NEW, "-d", f"0,{DEPTH}")
    yield Row(f"{name}, a token", _generating_ms(lm, 0, **SAMPLING), PEER, shallow, 1.3 if is_small else 1)
    yield Row(f"{name}, the likeliest token", _generating_ms(lm, 0), PEER, shallow)
    if not is_small:
        return
    yield Row(f"{name}, a token after {DEPTH:,}", _generating_ms(lm, DEPTH, **SAMPLING), PEER, deep, 1.2)
    work, ours, theirs = f"{name}, a token of {PROMPT} after {DEPTH:,}", _reading_ms(lm), ("-p", PROMPT, "-n", 0)
    yield Row(work, ours, f"{PEER}, no tensor cores", *_their_ms(path, *theirs, "-d", DEPTH, **NO_TENSOR_CORES), 1.3)
    yield Row(work, ours, PEER, *_their_ms(path, *theirs, "-d", DEPTH))
    cache = 2 * shape.layers * context * 2 * shape.width // shape.heads * shape.kv_heads
    budget = 1.15 * (path.stat().st_size + cache) + 4 * PROMPT * (2 * shape.hidden + 4 * shape.width)
    peak = ts.memory().peak_bytes - before
    yield Row(f"{name}, peak device memory", peak / 1e6, "a budget", budget / 1e6, 1, "MB")
    largest = max(x.n_bytes for x in need("gguf").GGUFReader(path).tensors) / 1e6
    yield Row(f"{name}, host memory while loading", host, "thrice its largest tensor", 3 * largest, 1, "MB")


def beside_llama_cpp(*names: str) -> Iterator[Row]:
    with use("webgpu", hardware=True), TemporaryDirectory() as folder:
        yield from each(partial(_speed, folder), chosen(CASES, names))


def on_webgl() -> Iterator[Row]:
    with use("webgl", hardware=True), TemporaryDirectory() as folder:
        lm = ts.text.load(path := _file(folder, *CASES["Q4_K_M"]))
        _check(lm, path)
        yield Row("1B Q4_K_M on WebGL, a token", _generating_ms(lm, 0, 8), PEER, *_their_ms(path, "-p", 0, "-n", NEW))


def first_token() -> Iterator[Row]:
    """From a process's start to its end after one token, once an earlier one has filled the caches on disk."""

    def later_ms(run: Any, *arguments: object, **environment: str) -> float:
        times = []
        for _ in range(RUNS + 1):
            start = time.perf_counter()
            run(*arguments, "--prompt", "Why is the sky blue?", **environment)
            times.append(time.perf_counter() - start)
        return statistics.median(times[1:]) * 1e3

    with use("webgpu", hardware=True), TemporaryDirectory() as folder:
        path, chat = _file(folder, *CASES["Q4_K_M"]), (sys.executable, "-m", "twinshade", "chat")
        ours = later_ms(_run, *chat, path, "--max-tokens", 1, TWINSHADE_BACKEND="webgpu")
        theirs = later_ms(_llama, "completion", "-m", path, "-ngl", 99, "-fa", "on", "-n", 1, "-no-cnv")
        yield Row("1B Q4_K_M, from a later start to the first token", ours, PEER, theirs, 1)


def cost_of_quantize() -> Iterator[Row]:
    """SmolLM2's perplexity on the start of the page on Python's execution model, which comes with Python."""
    found = {}
    for quantize in (None, "q8", "q4"):
        lm = ts.text.load("hf://HuggingFaceTB/SmolLM2-135M-Instruct", quantize)
        found[quantize] = _perplexity(lm, lm.encode(topics["execmodel"])[:1024])
        if quantize:
            yield Row(f"SmolLM2-135M's perplexity, {quantize}", found[quantize], "ours, bfloat16", found[None], unit="")
