"""`twinshade doctor`, `parity` and `bench`."""

import json

import numpy as np
import pytest
from small_models import dense_graph

import twinshade as ts
from twinshade import backends
from twinshade.cli import main
from twinshade.testing import cases


def test_doctor_checks_every_device(capsys):
    assert main(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("self-check: ok") >= 3 and "GL_MAX_TEXTURE_SIZE" in printed


def test_doctor_says_how_to_get_a_missing_driver(capsys, monkeypatch):
    monkeypatch.setattr(backends.get("webgpu"), "list_devices", list)
    assert main(["doctor"]) == 1
    assert "apt-get install mesa-vulkan-drivers" in capsys.readouterr().out


@pytest.mark.parametrize(("reference", "code", "row"), [(2, 0, "1 (0e+00)"), (3, 1, "0 (1e+00)")])
def test_parity_prints_a_table(reference, code, row, capsys, monkeypatch):
    case = cases.Case("doubling", lambda: ts.asarray([1.0]) * 2, lambda: np.float32([reference]))
    monkeypatch.setattr("twinshade.cli.cases.family_cases", lambda *_: [case])
    assert main(["parity", "--family", cases.families()[0]]) == code
    printed = capsys.readouterr().out
    assert printed.count(row) == 3 and ("doubling" in printed) == bool(code)


def test_parity_notes_an_option_that_it_ignores(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("twinshade.cli.cases.family_cases", lambda *_: [])
    for words in (["--precision", "float16"], [str(dense_graph(tmp_path)[0]), "--family", "linalg"]):
        assert main(["parity", *words]) == 0
        assert f"{words[-2]} is ignored" in capsys.readouterr().err


def test_bench_times_a_model(tmp_path, capsys, backend):
    path, _ = dense_graph(tmp_path)
    assert main(["bench", str(path), "--trace", str(tmp_path / "trace.json")]) == 0
    assert "the median of" in capsys.readouterr().out
    assert {event["cat"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]} == {backend}


def test_an_error_is_one_line(capsys, monkeypatch):
    monkeypatch.setenv("TWINSHADE_BACKEND", "[bold]:cat:")
    assert main(["doctor"]) == 2
    assert "unknown backend '[bold]:cat:'" in capsys.readouterr().err
