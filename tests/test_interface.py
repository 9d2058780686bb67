"""The public names are kept, and the README and the reference tell the truth about them."""

import re
import runpy
import shlex

import numpy as np
import pytest
from pages import examples, run_page
from signatures import is_compatible, split
from support import ROOT

import twinshade as ts
from twinshade import cli

REFERENCE = runpy.run_path(str(ROOT / "scripts" / "reference.py"))


def blocks(language):
    return examples("../README.md", language)


def test_every_call_that_was_promised_is_still_accepted():
    offered, promised = dict(map(split, REFERENCE["interface"]())), list(map(split, REFERENCE["promised"]()))
    assert not [name for name, _ in promised if name not in offered], "users' programs depend on these"
    assert not [
        f"{name}{old} is now {offered[name]}" for name, old in promised if not is_compatible(old, offered[name])
    ]
    assert not set(offered) - set(dict(promised)), "if these are meant to be public, run scripts/reference.py"


@pytest.mark.parametrize(
    ("before", "extended", "broken"),
    [
        (
            "(x, /)",
            ["(y, /)", "(x)", "(x=0, /)", "(x, /, k=1)", "(x, /, *rest, **more)"],
            ["", "()", "(*, x)", "(x, y, /)"],
        ),
        ("(x, k=1)", ["(x, k=1, n=2)", "(x, k=1, *, n=2)"], ["(x, k)", "(x, k=2)", "(x, n=1)", "(x, n=2, k=1)"]),
        ("(x, k=1)", [], ["(x, /, k=1)", "(x, *, k=1)", "(x, k=1, *, n)", "(x)"]),
        ("(*, a=1, b=2)", ["(*, b=2, c=3, a=1)", "(b=2, a=1)"], ["(*, a=1)", "(a=1, /, *, b=2)"]),
        ("(*rest, **more)", ["(*args, k=1, **options)"], ["(k=1, *rest, **more)", "(*rest)", "(**more)"]),
        ("", ["", "(x)"], []),
    ],
)
def test_a_signature_may_grow_but_not_break(before, extended, broken):
    assert [after for after in extended + broken if is_compatible(before, after)] == extended


def test_the_reference_is_current():
    written = {path: path.read_text(encoding="utf-8") for path in (REFERENCE["INDEX"], *REFERENCE["FOLDER"].iterdir())}
    assert written == REFERENCE["pages"](), "run scripts/reference.py"


def test_the_readmes_example_runs(capsys):
    exec(blocks("python")[0], {})
    assert "parity: ok" in capsys.readouterr().out


def test_the_readme_shows_the_real_op_and_its_real_programs():
    definition = (ROOT / "shared" / "ops" / "padding.py").read_text(encoding="utf-8")
    shown = {"python": (blocks("python")[2], definition)}
    for language, backend in (("glsl", "webgl"), ("wgsl", "webgpu")):
        plan = ts.explain(lambda x: ts.pad(x, 4), np.ones(8), backend=backend)
        shown[language] = blocks(language)[0], plan.launches[0].source
    for excerpt, whole in shown.values():
        for line in excerpt.splitlines():
            assert line.strip() in whole


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *(ROOT / "docs").rglob("*.md")):
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_the_page_on_adding_an_op_adds_a_working_one():
    names = run_page("adding-an-op.md")
    report, differences = names["case"].run()
    assert report.ok and all(found[0].ok for found in differences.values())
    assert ts.grad(lambda x: names["running_steps"](x)[1])(np.ones(3)).tolist() == [-1, 1, 0]


def test_the_page_on_parity_runs():
    names = run_page("parity.md")
    assert names["plan"].launches and names["p"].launches


def test_the_page_on_indexing_runs(backend):
    assert len(set(run_page("indexing.md")["rows"].tolist())) == 8


def test_the_page_on_tfjs_kernels_runs(backend):
    assert np.all(run_page("tfjs-kernels.md")["y"] == 6)


def test_the_manuals_commands_are_understood():
    pages = ["../README.md", *(page.name for page in (ROOT / "docs").glob("*.md"))]
    lines = [line for page in pages for block in examples(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("twinshade ")]
    assert commands and all(cli._parser().parse_args(words).handler for words in commands)


def test_the_site_lists_every_page():
    listed = set(re.findall(r"docs/\S+\.md", (ROOT / "mkdocs.yml").read_text(encoding="utf-8")))
    assert listed == {page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md")}
