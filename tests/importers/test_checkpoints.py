"""Saving and loading parameters as safetensors."""

import json
import os

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load, load_file, save_file
from support import assert_close, posix_only

import twinshade as ts
from twinshade.core import trees
from twinshade.shared import dtypes


@pytest.fixture
def path(tmp_path):
    return tmp_path / "paramètres.safetensors"


def test_nesting_and_every_dtype_come_back(path, backend):
    typed = {dtype.name: np.arange(3).astype(dtype) for dtype in dtypes.ALL}
    params = {"z": [ts.ones((2, 3)).T * 2, (np.zeros((0, 2)), {}, [])], 3: {"3": 1.5, "a.b": 2}, "typed": typed}
    ts.save_parameters(path, params)
    (got, structure), (want, wanted_structure) = trees.flatten(ts.load_parameters(path)), trees.flatten(params)
    assert structure == wanted_structure
    for pair in zip(got, want, strict=True):
        assert_close(*pair)


def test_others_can_read_it(path):
    ts.save_parameters(path, {"layers": [{"w": np.eye(2)}, None]})
    assert_close(load_file(path)["layers.0.w"], np.eye(2))
    assert ts.load_parameters(path)["layers"][1] is None
    with safe_open(path, "numpy") as file:
        assert file.metadata()["twinshade.version"] == "1"


def test_a_file_from_elsewhere(path):
    save_file({"a.b": np.arange(3), "c": np.eye(2)}, path, {"format": "pt"})
    loaded = ts.load_parameters(path)
    assert_close(loaded["a.b"], np.arange(3))
    assert_close(loaded["c"], np.eye(2))


def test_bfloat16(path):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes([0xC0, 0x3F, 0x00, 0xC0]))
    assert_close(ts.load_parameters(path)["w"], [1.5, -2.0])


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    ts.save_parameters(path, np.ones(2))
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=path.name):
        ts.save_parameters(path, np.zeros(2))
    for params in ({"a": "text"}, {"a.b": 1, "a": {"b": 2}}, {1.5: 1}, {"__metadata__": 1}):
        with pytest.raises(ts.TwinshadeError, match="save_parameters"):
            ts.save_parameters(path, params)
    assert_close(ts.load_parameters(path), np.ones(2))
    assert list(path.parent.iterdir()) == [path]


def test_files_that_cannot_be_loaded(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        ts.load_parameters(path)
    for metadata, words in [({"twinshade.version": "2"}, "upgrade"), ({"twinshade.nesting": '"v"'}, "damaged")]:
        save_file({"w": np.ones(2)}, path, metadata)
        with pytest.raises(ts.ModelError, match=words):
            ts.load_parameters(path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ts.ModelError, match="damaged"):
        ts.load_parameters(path)
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ts.ModelError, match="git lfs pull"):
        ts.load_parameters(path)
    with pytest.raises(ts.ArgumentError, match="path"):
        ts.load_parameters(None)


@posix_only
def test_a_pipe_is_written_to_and_not_replaced(path):
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        ts.save_parameters(path, np.ones(2))
        assert path.is_fifo()
        assert_close(load(pipe.read())["value"], np.ones(2))


@posix_only
def test_a_private_file_stays_private_while_it_is_replaced(path, monkeypatch):
    path.touch(0o600)
    modes = []
    monkeypatch.setattr(os, "fsync", lambda file: modes.append(os.fstat(file).st_mode))
    ts.save_parameters(path, np.ones(2))
    assert [mode & 0o777 for mode in (*modes, path.stat().st_mode)] == [0o600, 0o600]
