"""Running the code in a page of the docs."""

import re

from support import ROOT


def examples(name, language="python"):
    """Each block of the page, after blank lines, so that a traceback gives the page's own line numbers."""
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    blocks = re.finditer(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


def run_page(name, **given):
    """The names that the page's Python blocks define."""
    names = {"__name__": "page", **given}
    for block in examples(name):
        exec(compile(block, str(ROOT / "docs" / name), "exec"), names)
    return names
