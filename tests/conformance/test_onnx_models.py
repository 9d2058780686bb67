"""Whole ONNX models against ONNX Runtime's CPU provider: published files, and PyTorch's exports."""

import warnings
from functools import lru_cache

import numpy as np
import pytest
from novelty import watching
from pages import run_page
from support import cached_file

import twinshade as ts
from benchmarks.memory import needed_bytes, peak_bytes

onnx = pytest.importorskip("onnx")
ort = pytest.importorskip("onnxruntime")
hub = pytest.importorskip("huggingface_hub")

MINILM = "Xenova/all-MiniLM-L6-v2"


def download(repository, name):
    try:
        return hub.hf_hub_download(repository, name)
    except OSError as error:
        pytest.skip(f"cannot download {repository}/{name}: {error}")


@lru_cache(maxsize=1)
def session_of(path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def reference(path, feed):
    session = session_of(path)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))


def assert_matches(model, path, feed, atol=1e-4):
    got, want = model.run(feed), reference(path, feed)
    assert list(got) == list(want)
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=1e-4, atol=atol, err_msg=name, strict=True)
    return want


def tokens(rng, batch, length):
    """Sentences of several lengths, padded to the longest."""
    mask = (np.arange(length) < np.linspace(length, length // 3 + 1, batch)[:, None]).astype(np.int64)
    ids = rng.integers(1000, 30000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def least_cosine(path, feed):
    """Between our sentence embeddings and ONNX Runtime's."""
    (got,), (want,) = ts.load(path).run(feed).values(), reference(path, feed).values()
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    got, want = (np.sum(tokens * feed["attention_mask"][..., None], axis=1) for tokens in (got, want))
    return np.min(np.vecdot(got, want) / np.linalg.norm(got, axis=-1) / np.linalg.norm(want, axis=-1))


def test_minilm(gpu, rng):
    path = download(MINILM, "onnx/model.onnx")
    model = ts.load(path)
    for batch, length in [(1, 128), (3, 17), (2, 1)]:
        assert_matches(model, path, tokens(rng, batch, length))


def test_minilm_plans_once_for_each_capacity(gpu, rng):
    path = download(MINILM, "onnx/model.onnx")
    model = ts.load(path)
    model.run(tokens(rng, 1, 128))
    with watching() as seen:
        for length in np.linspace(5, 127, 24).astype(int):
            assert_matches(model, path, tokens(rng, 1, length))
    assert seen.traces == 4
    assert seen.plans <= 4


def test_quantised_minilm(gpu, rng):
    """An activation that rounds the other way changes every later layer by as much as quantising did."""
    assert least_cosine(download(MINILM, "onnx/model_quantized.onnx"), tokens(rng, 2, 19)) > 0.99


def test_published_float16_minilm(gpu, rng):
    assert least_cosine(download(MINILM, "onnx/model_fp16.onnx"), tokens(rng, 2, 19)) > 0.9999


@pytest.mark.parametrize("variant", ["float16", "fused"])
def test_minilm_as_onnx_runtime_rewrites_it(gpu, rng, variant):
    def write(path):
        from onnxruntime.transformers import float16, optimizer

        source = download(MINILM, "onnx/model.onnx")
        if variant == "fused":
            optimizer.optimize_model(source, "bert", 12, 384, opt_level=0).save_model_to_file(str(path))
        else:
            onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), path)

    assert least_cosine(cached_file(f"minilm-{variant}.onnx", write), tokens(rng, 2, 19)) > 0.9999


def test_piper(gpu):
    """The sentences' phonemes share a capacity. Their frames, whose number the model decides, fall into a few."""
    path = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    model, capacities, repeats = ts.load(path), set(), []
    sounds = [1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0]
    with watching() as seen:
        for count in (14, 12, 13, 10):
            phonemes, before = np.array([[*sounds[:count], 2]]), (seen.traces, seen.plans, len(seen.programs))
            feed = {"input": phonemes, "input_lengths": np.array([phonemes.size]), "scales": np.float32([0, 1, 0])}
            frames = assert_matches(model, path, feed, atol=1e-3)["output"].size // 256
            if (frames - 1).bit_length() in capacities:
                repeats.append((seen.traces, seen.plans, len(seen.programs)) == before)
            capacities.add((frames - 1).bit_length())
    assert len(repeats) >= 2
    assert all(repeats)


def test_quantised_kokoro(gpu, rng):
    """Up to its first LSTM. Later, one code that rounds the other way changes the whole sound, in ONNX Runtime too."""
    path = download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx")
    feed = {"input_ids": np.array([[0, 50, 83, 54, 57, 0]]), "speed": np.float32([1])}
    feed["style"], proto = rng.normal(0, 0.1, (1, 256)).astype(np.float32), onnx.load(path)
    name = next(node.output[0] for node in proto.graph.node if node.op_type == "DynamicQuantizeLSTM")
    proto.graph.output.append(onnx.helper.make_empty_tensor_value_info(name))
    (want,) = ort.InferenceSession(proto.SerializeToString()).run([name], feed)
    assert np.linalg.norm(ts.load(path).run(feed, name)[name] - want) < 0.02 * np.linalg.norm(want)


def export(path, module, example, **options):
    import torch

    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(module.eval(), example, str(path), dynamo=False, opset_version=17, **options)


def classifier(name):
    """An image classifier with seeded weights, and batch norms that have seen data so that values stay near 1."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

    def write(path):
        torch.manual_seed(0)
        options = {"num_hidden_layers": 4} if name == "vit" else {}
        config = transformers.AutoConfig.for_model(name, num_labels=1000, **options)
        module = transformers.AutoModelForImageClassification.from_config(config).train()
        for layer in module.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        with torch.no_grad():
            module(torch.randn(2, 3, 224, 224))
        export(path, module, (torch.zeros(1, 3, 224, 224),), input_names=["x"], dynamic_axes={"x": {0: "batch"}})

    return cached_file(f"{name}.onnx", write)


@pytest.mark.parametrize("name", ["resnet", "mobilenet_v2", "vit"])
def test_image_classifier(gpu, rng, name):
    path = classifier(name)
    assert_matches(ts.load(path), path, {"x": rng.standard_normal((1, 3, 224, 224), np.float32)}, atol=1e-3)


@pytest.mark.parametrize("name", ["resnet", "mobilenet_v2"])
def test_peak_memory(gpu, name):
    path, feed = classifier(name), {"x": np.ones((1, 3, 224, 224), np.float32)}
    assert peak_bytes(path, feed) <= 1.5 * needed_bytes(path, feed)


def with_cache(name, make, past_shape, any_batch):
    """The decoder that `make(torch, transformers)` gives, exported with its past as inputs and outputs."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    count, batch, _, seen, _ = past_shape

    class WithCache(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = make(torch, transformers)

        def forward(self, ids, positions, mask, *past):
            cache = transformers.DynamicCache()
            for layer in range(count // 2):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            logits = self.model(ids, position_ids=positions, attention_mask=mask, past_key_values=cache).logits
            return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    def write(path):
        past, ids = [f"past{n}" for n in range(count)], torch.ones(batch, 3, dtype=torch.int64)
        axes = {"ids": {1: "new"}, "positions": {1: "new"}, "mask": {1: "all"}} | {key: {2: "past"} for key in past}
        axes = {key: ({0: "batch"} if any_batch else {}) | own for key, own in axes.items()}
        example = (ids, ids.clone(), torch.ones(batch, seen + 3, dtype=torch.int64), *torch.zeros(past_shape))
        outputs = ["logits", *(f"present{n}" for n in range(count))]
        export(path, WithCache(), example, input_names=list(axes), output_names=outputs, dynamic_axes=axes)

    return cached_file(name, write)


def distilgpt2():
    def make(torch, transformers):
        download("distilbert/distilgpt2", "model.safetensors")
        return transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")

    return with_cache("distilgpt2.onnx", make, (12, 1, 12, 2, 64), any_batch=False)


def test_distilgpt2_generates_with_its_cache(gpu):
    path = distilgpt2()
    model = ts.load(path)
    ids, past = np.array([[464, 3139, 286, 4881, 318]]), [np.zeros((1, 12, 0, 64), np.float32)] * 12
    for _ in range(3):
        seen, total = past[0].shape[2], past[0].shape[2] + ids.shape[1]
        feed = {"ids": ids, "positions": np.arange(seen, total)[None], "mask": np.ones((1, total), np.int64)}
        feed |= {f"past{n}": x for n, x in enumerate(past)}
        logits, *past = assert_matches(model, path, feed, atol=1e-3).values()
        ids = logits[:, -1:].argmax(-1)


def small_llama():
    """With seeded weights, as PyTorch's exporter takes it apart."""

    def make(torch, transformers):
        torch.manual_seed(0)
        sizes = {"vocab_size": 96, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
        config = transformers.LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2)
        return transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")

    return with_cache("small-llama.onnx", make, (4, 2, 2, 5, 16), any_batch=True)


def test_a_llama_compiles_only_when_a_capacity_doubles(gpu):
    """The past passes each power of two one token after the mask does."""
    path = small_llama()
    model, novel = ts.load(path), []
    ids, past = np.array([[4, 31, 28, 48, 3]]), [np.zeros((1, 2, 0, 16), np.float32)] * 4
    with watching() as seen:
        for _ in range(200):
            before, total = past[0].shape[2], past[0].shape[2] + ids.shape[1]
            feed = {"ids": ids, "positions": np.arange(before, total)[None], "mask": np.ones((1, total), np.int64)}
            feed |= {f"past{n}": x for n, x in enumerate(past)}
            novel += [before] * any(seen.of(model.run, feed))
            logits, *past = assert_matches(model, path, feed).values()
            ids = logits[:, -1:].argmax(-1)
    assert novel == [0, 5, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129]


@pytest.mark.parametrize(("name", "most"), [("minilm", 70), ("resnet", 65), ("mobilenet_v2", 65)])
def test_launches(rng, name, most):
    if name == "minilm":
        path, inputs = download(MINILM, "onnx/model.onnx"), tokens(rng, 1, 128).values()
    else:
        path, inputs = classifier(name), [np.zeros((1, 3, 224, 224), np.float32)]
    assert len(ts.explain(ts.load(path), *inputs, backend="webgpu").launches) <= most


def test_the_manual(backend):
    path, page = download(MINILM, "onnx/model.onnx"), run_page("models.md")
    feed = {"input_ids": page["ids"], "attention_mask": page["ids"] * 0 + 1, "token_type_ids": page["ids"] * 0}
    want = reference(path, feed)["last_hidden_state"]
    np.testing.assert_allclose(page["outputs"]["last_hidden_state"], want, atol=1e-4)
