"""Running the code in a page of the docs."""

import re

from support import ROOT


def run_page(name):
    """The names that the page's Python blocks define. A traceback gives the page's own line numbers."""
    path, names = ROOT / "docs" / name, {"__name__": "page"}
    text = path.read_text(encoding="utf-8")
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], str(path), "exec"), names)
    return names
