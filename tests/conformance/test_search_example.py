"""The semantic search example, with the real MiniLM."""

import runpy

import pytest
from huggingface_hub import hf_hub_download
from support import ROOT, skip_if_unreachable

pytest.importorskip("tokenizers")


def test_the_nearest_line_comes_first(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["search.py", "how do I bake bread"])
    with skip_if_unreachable():
        for name in ("tokenizer.json", "onnx/model.onnx"):
            hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
    runpy.run_path(str(ROOT / "examples/search.py"), run_name="__main__")
    assert "Knead the dough" in capsys.readouterr().out.splitlines()[0]
