"""The semantic search example, with the real MiniLM."""

import runpy

import pytest
from support import ROOT, skip_if_unreachable

pytest.importorskip("tokenizers")


def test_the_nearest_line_comes_first(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["search.py", "how do I bake bread"])
    with skip_if_unreachable():
        runpy.run_path(str(ROOT / "examples/search.py"), run_name="__main__")
    assert "Knead the dough" in capsys.readouterr().out.splitlines()[0]
