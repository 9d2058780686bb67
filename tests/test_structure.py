"""The directions in which the three layers may import each other."""

import ast

import pytest
from support import ROOT

ALLOWED = {
    "shared": ("twinshade.shared",),
    "backends": ("twinshade.shared", "twinshade.backends"),
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def offenders(folder, is_wrong):
    return [(path.name, name) for path in (ROOT / folder).rglob("*.py") for name in imports(path) if is_wrong(name)]


@pytest.mark.parametrize("folder", ALLOWED)
def test_lower_layers_know_nothing_of_higher_ones(folder):
    assert not offenders(folder, lambda name: name.startswith("twinshade") and not name.startswith(ALLOWED[folder]))


def test_backends_know_no_op():
    assert not offenders("backends", lambda name: name.startswith("twinshade.shared.ops"))


def test_the_engine_reaches_backends_through_the_registry():
    assert not offenders("engine", lambda name: name.startswith(("twinshade.backends.", "wgpu", "moderngl")))


def test_importers_use_public_functions_rather_than_ops():
    assert not offenders("engine/importers", lambda name: name.startswith("twinshade.shared.ops"))
