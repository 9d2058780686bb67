"""`twinshade doctor`, `parity` and `bench`."""

import json
import platform
import tomllib
from pathlib import Path

import numpy as np
import pytest
from small_models import dense_graph
from support import ROOT, run_python

import twinshade as ts
from twinshade import backends
from twinshade.cli import main
from twinshade.testing import cases
from twinshade.testing.forms import form_cases


def test_doctor_checks_every_device(capsys):
    assert main(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("self-check: ok") >= 3 and "GL_MAX_TEXTURE_SIZE" in printed
    assert "quick path" not in printed


def test_doctor_writes_a_report_with_nothing_personal(tmp_path, capsys, monkeypatch):
    def no_driver():
        raise ts.BackendError(f"cannot load {Path.home() / 'lib'}")

    wrong = cases.Case("doubling", lambda: ts.asarray([1.0]) * 2, lambda: np.float32([3]))
    monkeypatch.setattr("twinshade.cli.report.form_cases", lambda: [form_cases()[0], wrong])
    monkeypatch.setattr(backends.get("webgl"), "list_devices", no_driver)
    monkeypatch.chdir(tmp_path)
    assert main(["doctor", "--report"]) == 1 and "FAILED, doubling" in capsys.readouterr().out
    text = (tmp_path / "twinshade-report.json").read_text()
    assert str(Path.home()) not in text and platform.node() not in text.split() and "~/lib" in text
    device = json.loads(text)["devices"][0]
    assert [x["problem"] for x in device["forms"]["map"]] == [""] * 3 and device["forms"]["doubling"][0]["problem"]
    assert device["features"]["bindings"] >= 8 and len(device["milliseconds"]) == 3


def test_doctor_writes_its_report_when_the_chosen_device_cannot_open(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("twinshade.cli.report.form_cases", list)
    monkeypatch.setenv("TWINSHADE_BACKEND", "webgpu")
    monkeypatch.setenv("TWINSHADE_DEVICE", "absent")
    assert main(["doctor", "--report", str(tmp_path / "report.json")]) == 2
    assert "no device matches 'absent'" in capsys.readouterr().err
    assert json.loads((tmp_path / "report.json").read_text())["devices"]


def test_doctor_says_when_wgpu_is_too_new_for_the_quick_path():
    code = """
        import wgpu
        wgpu.__version__, wgpu.version_info = "0.99.0", (0, 99, 0)
        from twinshade.cli import main
        assert main(["doctor"]) == 0
    """
    printed = " ".join(run_python(code).stdout.split())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    (requirement,) = (text for text in project["dependencies"] if text.startswith("wgpu"))
    assert "quick path into wgpu is off" in printed and "0.99.0" in printed
    assert "<" in requirement and f'pip install "{requirement}"' in printed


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
