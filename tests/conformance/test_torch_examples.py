"""The two examples that start from PyTorch's published models."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import skip_if_unreachable

import twinshade as ts

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
soundfile = pytest.importorskip("soundfile")
from examples import lora, transcribe  # noqa: E402


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """A stereo file at 22 kHz, spoken by a Piper voice in ONNX Runtime."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    with skip_if_unreachable():
        voice, settings = (hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json"))
    codes = json.loads(Path(settings).read_bytes())["phoneme_id_map"]
    phonemes = np.array([[codes[sign][0] for sign in "_".join("^ðə wˈɔːɾɚ ɪz vˈɛɹi kˈoʊld.$")]])
    feed = {"input": phonemes, "input_lengths": np.array([phonemes.size]), "scales": np.float32([0, 1, 0])}
    path = tmp_path_factory.mktemp("sound") / "speech.flac"
    soundfile.write(path, InferenceSession(voice).run(None, feed)[0].reshape(-1, 1).repeat(2, 1), 22050)
    return path


def test_whisper_hears_what_it_hears_in_pytorch(gpu, speech):
    torch.compiler.reset()
    with skip_if_unreachable():
        model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    sound = transcribe.read_sound(speech)
    want = transcribe.transcribe(model, sound, "en")
    transcribe.compile_parts(model)
    with ts.profile() as profile:
        assert transcribe.transcribe(model, sound, "en") == want
    assert profile.launches and "is very cold" in want


def test_the_losses_of_lora_follow_pytorchs(gpu):
    with skip_if_unreachable():
        module = transformers.AutoModelForCausalLM.from_pretrained(lora.REPOSITORY).requires_grad_(False)
        tokens = transformers.AutoTokenizer.from_pretrained(lora.REPOSITORY).encode(lora.TEXT)
    batches = lora.batches_of(tokens, 6)
    model = ts.from_torch(module, {"input_ids": batches[0, :, 1:], "use_cache": False})
    adapters = lora.new_adapters(model)
    got = [loss for _, loss in lora.train(model, adapters, batches)]

    factors = []
    for name, pair in adapters.items():
        factors += (own := [torch.tensor(x.tolist(), requires_grad=True) for x in pair])
        layer = module.get_submodule(name.removesuffix(".weight"))
        layer.register_forward_hook(lambda _, x, y, own=own: y + x[0] @ own[0] @ own[1])
    optimizer, want = torch.optim.AdamW(factors, lora.RATE), []
    schedule = transformers.get_cosine_schedule_with_warmup(optimizer, lora.WARMUP, lora.WARMUP + len(batches))
    for batch in torch.tensor(batches):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(module(batch[:, :-1]).logits.mT, batch[:, 1:])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(factors, 1.0)
        optimizer.step()
        schedule.step()
        want.append(loss.item())
    np.testing.assert_allclose(got, want, rtol=1e-3)
    assert got[-1] < got[0] - 0.5
