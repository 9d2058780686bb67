"""Models on the Hub, through the real client with its default settings and a mock Hub on this machine."""

import hashlib
import json
import pickle
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import numpy as np
import pytest
from huggingface_hub import constants, file_download
from language_models import tokenizer, write_folder, write_gguf
from small_models import write_onnx

import twinshade as ts

OLD, NEW = "a" * 40, "b" * 40
SCALED = "g (float[2] x) => (float[2] y) { y = Mul(x, w) }"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = map(unquote, rest.partition("/"))
        commit = hub.branches.get(revision, revision)
        content = hub.files.get((commit, name), b"")
        digest = hashlib.sha256(content).hexdigest()
        if repository not in ("me/net", "spaces/me/demo"):
            status, headers = 401, {"X-Error-Code": "GatedRepo" if repository == "me/gated" else "RepoNotFound"}
        elif not content:
            status, headers = 404, {"X-Error-Code": "EntryNotFound" if commit in (OLD, NEW) else "RevisionNotFound"}
        else:
            status, headers = 200, {"X-Repo-Commit": commit, "ETag": digest}
            headers |= {"X-Xet-Hash": digest, "X-Xet-Refresh-Route": hub.url} if name.endswith(".data") else {}
            hub.branches |= hub.pushes
        self.send_response(status)
        for header in (headers | {"Content-Length": len(content)}).items():
            self.send_header(*header)
        self.end_headers()
        return content

    def do_GET(self):
        if not self.path.startswith("/api/models/me/net/tree/"):
            self.wfile.write(self.do_HEAD())
            return
        files = [{"type": "file", "path": name, "size": 1, "oid": OLD} for at, name in self.server.files if at == OLD]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(files).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The commit OLD doubles its input, and NEW triples it. `pushes` take effect once a file has been asked for."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url, server.cache = f"http://127.0.0.1:{server.server_port}", tmp_path / "cache"
    server.branches, server.pushes, server.files = {"main": OLD, "refs/pr/1": NEW, "fix/it": NEW}, {}, {}
    for commit, factor in ((OLD, 2), (NEW, 3)):
        write_onnx(tmp_path / commit / "model.onnx", SCALED, external=True, w=np.float32([factor] * 2))
        server.files |= {(commit, f"onnx/{path.name}"): path.read_bytes() for path in (tmp_path / commit).iterdir()}

    def xet_get(incomplete_path, xet_file_data, **_):
        """Stands in for the transfer alone. The client still decides where the file goes."""
        by_hash = {hashlib.sha256(content).hexdigest(): content for content in server.files.values()}
        incomplete_path.write_bytes(by_hash[xet_file_data.file_hash])

    monkeypatch.setattr(file_download, "xet_get", xet_get)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    for name, value in {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(server.cache),
        "HF_HUB_DISABLE_XET": False,
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    with server, ts.use_backend("cpu"):
        yield server
        server.shutdown()


def factor(model):
    return (model if isinstance(model, ts.Model) else ts.load(model)).run({"x": [1, 1]})["y"][0]


@pytest.mark.parametrize(
    ("address", "want"),
    [
        ("me/net", 2),
        ("me/net/onnx/", 2),
        ("models/me/net/onnx/model.onnx", 2),
        ("spaces/me/demo/onnx/model.onnx", 2),
        ("me/net@refs/pr/1", 3),
        ("me/net@refs/pr/1/onnx/model.onnx", 3),
        ("models/me/net@refs%2Fpr%2F1/onnx/model.onnx", 3),
        ("me/net@fix%2Fit/onnx", 3),
        (f"me/net@{NEW}", 3),
    ],
)
def test_addresses(hub, address, want):
    assert factor(f"hf://{address}") == want


def test_what_was_fetched_opens_offline_as_a_folder_and_as_a_pickle(hub, monkeypatch):
    model = ts.load("hf://me/net")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert factor("hf://me/net") == factor(hub.cache / "models--me--net/snapshots" / OLD) == 2
    assert factor(pickle.loads(pickle.dumps(model))) == 2
    with pytest.raises(ts.ModelNotFoundError, match=r"not in the cache.*offline"):
        ts.load("hf://me/net@refs/pr/1/onnx/model.onnx")


def test_parameters(hub, tmp_path):
    ts.save_parameters(tmp_path / "saved", {"w": np.arange(3)})
    hub.files[OLD, "model.safetensors"] = hub.files[NEW, "lora/a.safetensors"] = (tmp_path / "saved").read_bytes()
    for address in ("hf://me/net", "hf://me/net@refs/pr/1/lora/a.safetensors"):
        assert ts.load_parameters(address)["w"].tolist() == [0, 1, 2]
    with pytest.raises(ts.ModelNotFoundError, match=r"onnx/model\.safetensors .* no such file"):
        ts.load_parameters("hf://me/net/onnx")


def test_a_branch_that_moves_gives_one_commit(hub):
    hub.pushes = {"main": NEW}
    assert [factor("hf://me/net/onnx/model.onnx") for _ in range(2)] == [2, 3]


@pytest.mark.parametrize("target", ["token", "blobs/secret", "models--me--other/blobs/secret"])
@pytest.mark.parametrize("is_through_blob", [False, True])
def test_links_that_leave_the_repository_are_refused(hub, target, is_through_blob):
    ts.load("hf://me/net")
    snapshot = hub.cache / "models--me--net/snapshots" / OLD
    if not (link := snapshot / "onnx/weights.data").is_symlink():
        pytest.skip("the Hub's client makes no symbolic links here")
    if is_through_blob:  # from where only the shared store may be reached
        link, target = link.parent / link.readlink(), f"elsewhere/{target}"
    (hub.cache / target).parent.mkdir(parents=True, exist_ok=True)
    (hub.cache / target).write_bytes(bytes(8))
    link.unlink()
    link.symlink_to(hub.cache / target)
    for source in ("hf://me/net", snapshot):
        with pytest.raises(ts.ModelError, match="outside the model's folder"):
            ts.load(source)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("me/gated", "is gated; ask for access.*HF_TOKEN"),
        ("me/nte", "no such repository; check the spelling"),
        ("me/net@mian", "no branch, tag or commit 'mian'"),
        ("me/net/other.onnx", "other.onnx from me/net.*no such file"),
        ("me/net/web", "web/model.json.*name the model's file"),
    ],
)
def test_each_refusal_names_its_cause(hub, address, message):
    with pytest.raises(ts.ModelNotFoundError, match=message):
        ts.load(f"hf://{address}")


@pytest.mark.parametrize("address", ["", "net", "me/net@", "me/net/../a.onnx", "me/net@..%2Fa", "buckets/me/net"])
def test_malformed_addresses(hub, address):
    with pytest.raises(ts.ArgumentError, match="should read hf://owner/repo/path"):
        ts.load(f"hf://{address}")


def publish(hub, folder):
    hub.files = {(OLD, path.name): path.read_bytes() for path in folder.iterdir()}


def fetched(hub):
    return {path.name for path in hub.cache.glob("*/snapshots/*/*")}


def test_a_language_model_is_fetched_without_its_other_files_and_then_opens_offline(hub, tmp_path, monkeypatch):
    (write_folder(tmp_path / "lm", parts=2) / "modeling.py").write_text("raise SystemExit")
    publish(hub, tmp_path / "lm")
    assert ts.text.load("hf://me/net").encode("blue") == tokenizer().encode("blue").ids
    assert fetched(hub) == {name for _, name in hub.files} - {"modeling.py"}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert ts.text.load("hf://me/net").has_chat_template


def test_another_family_is_refused_before_its_weights_are_fetched(hub, tmp_path):
    folder = write_folder(tmp_path / "lm", model_type="mamba")
    data = write_gguf(write_folder(tmp_path / "other"), tmp_path / "m.gguf").read_bytes()
    (folder / "m.gguf").write_bytes(data.replace(b"llama", b"mamba"))
    publish(hub, folder)
    for address in ("hf://me/net", "hf://me/net/m.gguf"):
        with pytest.raises(ts.UnsupportedModelError, match="'mamba'"):
            ts.text.load(address)
    assert fetched(hub) == {"config.json"}


def test_several_gguf_files_are_listed(hub, tmp_path):
    data = write_gguf(write_folder(tmp_path / "lm"), tmp_path / "m.gguf").read_bytes()
    hub.files = {(OLD, "config.json"): b'{"model_type": "llama"}', (OLD, "a.gguf"): data}
    assert ts.text.load("hf://me/net").context == 2048
    hub.files |= {(OLD, f"big/b-0000{n}-of-00002.gguf"): data for n in (1, 2)}
    with pytest.raises(ts.ModelError, match=r": 'a.gguf', 'big/b-00001-of-00002.gguf'$"):
        ts.text.load("hf://me/net")
