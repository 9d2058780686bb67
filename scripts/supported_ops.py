"""Prints docs/supported-ops.md, from the importers' own tables."""

from collections import defaultdict
from collections.abc import Iterable
from importlib.metadata import version

from twinshade.importers import onnx
from twinshade.importers.tfjs import graph, keras

INTRODUCTION = """# Supported ops

What `ts.load` reads. A model that needs anything else is refused as it loads, with every such op named, and
`ts.register_op` adds your own: see [Running models](models.md). This page is the output of
`python scripts/supported_ops.py` with onnx {}, whose definitions supply the ops that are functions.
"""


def table(title: str, names: Iterable[str]) -> str:
    rows = defaultdict(list)
    for name in sorted(names, key=lambda name: ("." in name, name.lstrip("_").lower(), name)):
        domain, _, op = name.rpartition(".")
        rows[domain or op.lstrip("_")[0]].append(f"`{op}`")
    lines = "".join(f"| {key} | {', '.join(ops)} |\n" for key, ops in rows.items())
    return f"\n## {title} ({sum(map(len, rows.values()))})\n\n| | Names |\n|---|---|\n{lines}"


def page() -> str:
    sections = {"ONNX ops": onnx.supported_ops(), "TF.js graph ops": graph.SUPPORTED, "Keras layers": keras.SUPPORTED}
    return INTRODUCTION.format(version("onnx")) + "".join(table(title, names) for title, names in sections.items())


if __name__ == "__main__":
    print(page(), end="")
