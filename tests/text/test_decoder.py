"""The families and their files, against what transformers gave for the same weights."""

import gc
import tracemalloc

import gguf
import numpy as np
import pytest
from language_models import FAMILIES, SHAPE, few, recorded, tiny_tokens, tokenizer, write_folder, write_gguf
from support import pretending

import twinshade as ts
from twinshade.runtime.choice import current_choice
from twinshade.text import decoder, passes, weights
from twinshade.text.config import read_config


def error(lm, family):
    want = np.array(recorded(family)["logits"])
    return np.linalg.norm(few(lm.logits(tiny_tokens())) - want) / np.linalg.norm(want)


def greedy_text(family):
    return tokenizer().decode(recorded(family)["greedy"]).rstrip("\ufffd")


@pytest.mark.parametrize("family", FAMILIES)
def test_families(family, backend, tmp_path):
    assert error(ts.text.load(write_folder(tmp_path, family)), family) < 1e-4


def test_greedy_text_across_chunks_and_a_growing_cache(backend, tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "CHUNK", 11)
    monkeypatch.setattr(passes, "FIRST_CAPACITY", 32)
    monkeypatch.setattr(passes, "LEAST_CAPACITY", 32)
    assert ts.text.load(write_folder(tmp_path)).generate(tiny_tokens(), 12) == greedy_text("llama")


def test_greedy_text_as_hardware_would_make_it(tmp_path):
    with pretending("webgpu"):
        lm = ts.text.load(write_folder(tmp_path))
        assert lm.generate(tiny_tokens(), 12) == greedy_text("llama")
        with ts.profile() as profile:
            lm.generate(tiny_tokens(), 1)
    assert len(profile.launches) <= 6 * SHAPE["num_hidden_layers"] + 5


@pytest.mark.parametrize(
    ("usual", "finer", "capacity", "launches"),
    [("q4_k", "q6_k", 1024, 6), ("q4_k", "q4_k", 1024, 6), ("q8_0", "q8_0", 8192, 7)],
)
def test_the_launches_of_a_layer_of_llama_1b(usual, finer, capacity, launches):
    """Attention over a long cache splits its keys among workgroups, and takes a further launch to merge them."""
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 32, "num_key_value_heads": 8}
    c = read_config(SHAPE | FAMILIES["llama"] | sizes | {"head_dim": 64})

    def matrix(format, rows, columns=2048):
        block, nbytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[format.upper()]]
        return [ts.packed(bytes(rows * columns // block * nbytes), format, (rows, columns))]

    qkv = matrix(usual, 3072) if usual == finer else matrix(usual, 2560) + matrix(finer, 512)
    w = {"qkv": qkv, "out": matrix(usual, 2048), "before_mlp": np.ones(2048)}
    w |= {"gate_up": matrix(usual, 16384), "down": matrix(finer, 2048, 8192), "before_attention": np.ones(2048)}

    @ts.jit(donate="cache", dynamic={"end": True})
    def step(x, cache, turn, end):
        return decoder.layer(c, w, x, cache, turn, end, None, None)

    arrays = np.ones((1, 1, 2048)), np.ones((1, capacity, 16, 64), np.float16), np.ones((1, 48, 32, 2))
    with pretending("webgpu"):
        assert len(ts.explain(step, *map(ts.asarray, arrays), capacity - 9).launches) == launches


@pytest.mark.parametrize("family", ["llama3", "qwen2", "qwen3"])
def test_split_gguf_files(family, tmp_path):
    write_gguf(write_folder(tmp_path / "folder", family), tmp_path / "m.gguf", split_max_tensors=10)
    with ts.use_backend("cpu"):
        assert error(ts.text.load(sorted(tmp_path.glob("m-*-of-00003.gguf"))[1]), family) < 1e-4
        assert error(ts.text.load(tmp_path), family) < 1e-4


@pytest.mark.parametrize(("dtype", "most"), [("float16", 0.004), ("bfloat16", 0.04)])
def test_narrow_floats_in_shards(dtype, most, tmp_path):
    with ts.use_backend("cpu"):
        assert 0 < error(ts.text.load(write_folder(tmp_path, dtype=dtype, parts=3)), "llama") < most


def test_quantize_packs_as_the_gguf_package_does(backend, tmp_path):
    folder = write_folder(tmp_path)
    path = write_gguf(folder, tmp_path / "m.gguf", lambda name: "Q8_0" if name.startswith("token") else "Q4_0")
    logits = [lm.logits(tiny_tokens()) for lm in (ts.text.load(folder, "q4"), ts.text.load(path))]
    np.testing.assert_allclose(*logits, atol=1e-4)


def test_matrices_that_outgrow_a_binding(backend, tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "_most_rows", lambda *_: 128)
    assert error(ts.text.load(write_folder(tmp_path)), "llama") < 1e-4


def test_loading_holds_few_tensors_on_the_host_and_their_own_bytes_on_the_device(gpu, tmp_path):
    folder = write_folder(tmp_path, dtype="float16", hidden_size=256, intermediate_size=512, num_hidden_layers=24)
    size, reports = (folder / "model.safetensors").stat().st_size, []
    ts.text.load(folder, progress=lambda *report: reports.append(report))
    assert reports == sorted(reports) and 0.99 * size < reports[-1][0] == reports[-1][1] < size
    gc.collect()
    before = ts.memory().live_bytes
    tracemalloc.start()
    lm = ts.text.load(folder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 4 and ts.memory().live_bytes - before < 1.1 * size and lm.context == 2048


def test_a_model_too_large_names_its_bytes_and_frees_them(gpu, tmp_path, monkeypatch):
    folder = write_folder(tmp_path)
    gc.collect()
    ts.clear_caches()
    runtime, before, refused = current_choice().runtime(), ts.memory().live_bytes, set()
    allocate = runtime.device.allocate

    def scarce(storage):
        if runtime.pool.total_bytes + storage.nbytes > before + 200_000:
            refused.add(storage)
            raise ts.OutOfMemoryError("no room")
        return allocate(storage)

    monkeypatch.setattr(runtime.device, "allocate", scarce)
    with pytest.raises(ts.OutOfMemoryError, match=r"need 323,840 bytes") as caught:
        ts.text.load(folder)
    assert caught.value and len(refused) == 1  # the error is still held, as in a notebook
    assert ts.memory().live_bytes + ts.memory().pooled_bytes == before
