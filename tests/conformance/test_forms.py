"""Each form under each of its schedules, against NumPy; and its programs through a second compiler."""

import shutil
import subprocess

import pytest
from support import pretending, sample

import twinshade as ts
from twinshade.backends.webgl.glsl import OWN_VERTICES, VERSION
from twinshade.testing.forms import form_cases, under_each_schedule

each_form = pytest.mark.parametrize("case", sample(form_cases()), ids=lambda case: case.name)


def check(case):
    outcomes = under_each_schedule(case)
    assert outcomes and not [outcome for outcome in outcomes if outcome.problem]


@each_form
def test_this_device(case, backend):
    check(case)


@each_form
def test_hardware_at_the_standard_s_limits(case, gpu):
    with pretending(gpu):
        check(case)


@each_form
@pytest.mark.skipif(not shutil.which("glslangValidator"), reason="needs glslangValidator, from glslang-tools")
def test_glslang_takes_both_headers(case, tmp_path):
    with ts.profile() as profile:
        with ts.use_backend("webgl"):
            under_each_schedule(case)
        with pretending("webgl"):
            under_each_schedule(case)
    files = []
    for number, source in enumerate({launch.source for launch in profile.launches}):
        for header in (VERSION, "#version 330 core"):
            for stage, mark in {"frag": "", **({"vert": "\n#define VERTEX"} if OWN_VERTICES in source else {})}.items():
                files.append(tmp_path / f"{number}-{header.split()[1]}.{stage}")
                files[-1].write_text(source.replace(VERSION, header + mark, 1), encoding="utf-8")
    done = subprocess.run(["glslangValidator", *files], capture_output=True, text=True, check=False)
    assert files and done.returncode == 0, done.stdout


@each_form
def test_chromium_takes_the_wgsl(case, page):
    """An export has only the default schedules, so the browser's other tests never meet the rest."""
    with ts.profile() as profile, pretending("webgpu"):
        under_each_schedule(case)
    script = """async (sources) => {
      const device = await (await navigator.gpu.requestAdapter()).requestDevice();
      const found = await Promise.all(sources.map((code) => device.createShaderModule({ code }).getCompilationInfo()));
      device.destroy();
      return found.map(({ messages }) => messages.filter(({ type }) => type === "error").map((x) => x.message));
    }"""
    *errors, refusal = page.evaluate(script, [*{launch.source for launch in profile.launches}, "fn broken("])
    assert errors and not any(errors) and refusal
