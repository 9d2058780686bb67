"""Language models' files that are damaged, unsupported or saved in other ways."""

import json
import struct

import gguf
import numpy as np
import pytest
from language_models import CORPUS, FAMILIES, SHAPE, YARN, tokenizer, write_folder, write_gguf
from safetensors.numpy import load_file, save_file

import twinshade as ts
from twinshade.text.config import read_config
from twinshade.text.gguf_header import Header


@pytest.fixture(autouse=True)
def on_cpu():
    with ts.use_backend("cpu"):
        yield


@pytest.fixture
def path(tmp_path):
    return write_gguf(write_folder(tmp_path, num_hidden_layers=1), tmp_path / "m.gguf", lambda _: "Q8_0")


def test_the_header_reads_as_the_gguf_package_has_it(path):
    header, theirs = Header(path.read_bytes(), "m"), gguf.GGUFReader(path)
    assert dict(header.metadata()) == {k: x.contents() for k, x in theirs.fields.items() if not k.startswith("GGUF.")}
    assert header.tensors(32) == {
        x.name: (x.tensor_type.name.lower().replace("f32", "float32"), tuple(x.shape[::-1]), x.data_offset, x.n_bytes)
        for x in theirs.tensors
    }
    assert ts.text.load(path).encode(CORPUS) == tokenizer().encode(CORPUS).ids


def test_a_fuzzed_header_loads_or_gives_one_of_our_errors(path, rng):
    whole, reader, refused = path.read_bytes(), gguf.GGUFReader(path), 0
    fields = [x for x in reader.fields.values() if not x.name.startswith("GGUF.")]
    parts = [(x.offset, x.parts[:9]) for x in (*fields, *(tensor.field for tensor in reader.tensors))]
    places = [4, 8, 16, *(at + n for at, own in parts for n in np.cumsum([0, *(x.nbytes for x in own[:-1])]))]
    words = [struct.pack("<I", n) for n in (*range(13), 255, 2**31, 2**32 - 1, 0x7FC00000)] + [b"\xff" * 8]
    for trial in range(300):
        data = bytearray(whole)
        at, word = (rng.integers(reader.data_offset), rng.bytes(1)) if trial % 3 == 0 else (rng.choice(places), None)
        word = word or words[rng.integers(len(words))]
        data[at : at + len(word)] = word
        (other := path.with_name(f"{trial}.gguf")).write_bytes(data)
        try:
            ts.text.load(other).encode([{"role": "user", "content": CORPUS}])
        except ts.TwinshadeError:
            refused += 1
    assert 150 < refused < 300


@pytest.mark.parametrize("name", ["m.gguf", "model.safetensors", "config.json", "tokenizer.json"])
@pytest.mark.parametrize("share", [0, 0.001, 0.02, 0.99])
def test_truncated_files(name, share, path):
    whole = path.with_name(name).read_bytes()
    path.with_name(name).write_bytes(whole[: int(len(whole) * share)])
    with pytest.raises(ts.ModelError, match=rf"{name} is (truncated or damaged|empty)"):
        ts.text.load(path if name == "m.gguf" else path.parent)


def test_a_header_that_claims_absurd_sizes(path):
    path.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 2**60, 1))
    with pytest.raises(ts.ModelError, match="claims 1,152,921,504,606,846,976 tensors"):
        ts.text.load(path)


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"model_type": "gpt2"}, ts.UnsupportedModelError, "family 'gpt2'"),
        ({"quantization_config": {"bits": 4}}, ts.UnsupportedModelError, "quantised for another library"),
        ({"rope_scaling": {"type": "longrope"}}, ts.UnsupportedModelError, "'longrope'"),
        ({"num_hidden_layers": 10**12}, ts.ModelError, "num_hidden_layers"),
        ({"num_hidden_layers": 2}, ts.ModelError, "lack the tensor layers.1"),
        ({"hidden_size": 2**24}, ts.ModelError, r"has the shape \(300, 64\)"),
        ({"num_key_value_heads": "2"}, ts.ModelError, "num_key_value_heads"),
    ],
)
def test_settings_that_are_refused(changes, kind, message, path):
    config = path.with_name("config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    with pytest.raises(kind, match=message):
        ts.text.load(path.parent)


@pytest.mark.parametrize(
    ("scales", "gain"),
    [
        ({"mscale": 2}, 1.138629),
        ({"mscale": 1, "mscale_all_dim": 1}, 1),
        ({"mscale": 2, "mscale_all_dim": 1}, 1.121751),
    ],
)
def test_yarns_scales_give_the_gain_that_transformers_takes(scales, gain):
    config = read_config(SHAPE | FAMILIES["llama"] | {"rope_scaling": {"type": "yarn", **YARN, **scales}})
    assert config.rope.gain == pytest.approx(gain)


def test_settings_as_windows_saves_them(path):
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        text = path.with_name(name).read_text(encoding="utf-8")
        path.with_name(name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert ts.text.load(path.parent).encode(CORPUS) == tokenizer().encode(CORPUS).ids


def test_a_gguf_file_in_a_folder_from_macos(path):
    path.with_name("model.safetensors").unlink()
    path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7")
    assert ts.text.load(path.parent).encode(CORPUS) == tokenizer().encode(CORPUS).ids


def test_tied_weights_under_the_heads_name(path):
    want, weights = ts.text.load(path.parent).logits([5]), load_file(path.with_name("model.safetensors"))
    weights["lm_head.weight"] = weights.pop("model.embed_tokens.weight")
    save_file(weights, path.with_name("tied.safetensors"))
    np.testing.assert_array_equal(ts.text.load(path.with_name("tied.safetensors")).logits([5]), want)


def test_a_template_that_marks_text_for_training(path):
    template = "a {%- generation %}{{ messages[0].content }}{% endgeneration -%} c"
    path.with_name("chat_template.jinja").write_text(template)
    lm = ts.text.load(path.parent)
    assert lm.decode(lm.encode([{"role": "user", "content": "b"}])) == "abc"


def test_a_template_runs_in_a_sandbox(path):
    path.with_name("chat_template.jinja").write_text("{{ cycler.__init__.__globals__.os.getcwd() }}")
    with pytest.raises(ts.ModelError, match="unsafe"):
        ts.text.load(path.parent).encode([{"role": "user", "content": "hello"}])


def test_an_index_cannot_leave_its_folder(tmp_path):
    (write_folder(tmp_path, parts=2) / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../b"}}')
    with pytest.raises(ts.ModelError, match="a file beside it"):
        ts.text.load(tmp_path)


def test_sources_that_hold_no_model(path):
    with pytest.raises(ts.ModelNotFoundError, match="write hf://me/net"):
        ts.text.load("me/net")
    path.write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(ts.ModelError, match="git lfs pull"):
        ts.text.load(path)
