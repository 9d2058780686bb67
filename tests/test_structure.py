"""The layers, and the one direction in which they may import each other."""

import ast
from graphlib import TopologicalSorter

import pytest
from support import ROOT

# Lowest first. A module may import its own layer and those before it.
LAYERS = [
    "shared.errors shared.dtypes shared.formulas shared.sizes shared.shapes",
    "shared.expressions",
    "shared.definitions shared.wide",
    "shared.ops shared.contract",
    "shared.expansions",
    "backends",
    "compiler",
    "runtime",
    "core",
    "functions",
    "transforms",
    "lang random linalg fft optim interop",
    "nn",
    "image",
    "tfjs",
    "importers",
    "checkpoints numpy distributed exporting testing text",
    "cli __main__ former_paths",
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names.split()}
CLIENTS = HEIGHTS["tfjs"]  # from here up, code is written against `import twinshade as ts`, as a user's is
UPWARDS = {
    ("core.handles", "functions"),  # an array's methods forward to the functions
    ("core.arrays", "functions"),  # a list of arrays is stacked
    ("functions.polynomials", "linalg"),  # polyfit solves a least-squares problem
}


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(part for part in parts if part not in ("engine", "__init__"))


MODULES = {module_name(path): path for top in ("shared", "backends", "engine") for path in (ROOT / top).rglob("*.py")}


def imports(module):
    """The modules that one imports, with ours named from the package's root, which is itself ""."""
    path = MODULES[module]
    package = ["twinshade", *module.split(".")[: None if path.stem == "__init__" else -1]]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (shortened(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = ".".join([*(package[: len(package) + 1 - node.level] if node.level else ()), node.module or ""])
            for alias in node.names:
                whole = shortened(f"{base.rstrip('.')}.{alias.name}")
                yield whole if whole in MODULES else shortened(base.rstrip("."))


def shortened(name):
    return name.removeprefix("twinshade").lstrip(".") if name.partition(".")[0] == "twinshade" else f"outside.{name}"


def height(module):
    parts = module.split(".")
    return HEIGHTS.get(".".join(parts[:2]), HEIGHTS.get(parts[0]))


EDGES = {(module, other) for module in MODULES if module not in ("", "shared") for other in imports(module)}


def offenders(within, imported):
    return sorted(edge for edge in EDGES if edge[0].startswith(within) and edge[1].startswith(imported))


def test_every_module_has_a_layer():
    assert {module for module in MODULES if height(module) is None} == {"", "shared"}


def test_imports_point_downwards():
    ours = [(module, other) for module, other in EDGES if height(other) is not None]
    assert {(module, other) for module, other in ours if height(other) > height(module)} == UPWARDS


def test_only_clients_import_the_root():
    assert not [module for module, other in EDGES if not other and height(module) < CLIENTS]


@pytest.mark.parametrize(
    "folder", ["shared.definitions", "shared.contract", "compiler", "runtime", "core", "transforms"]
)
def test_there_is_no_circle_of_imports(folder):
    inside = [module for module in MODULES if module.startswith(f"{folder}.")]
    order = TopologicalSorter({module: set(imports(module)) & set(inside) for module in inside}).static_order()
    assert sorted(order) == sorted(inside)


def test_backends_and_their_contract_know_no_op():
    assert not offenders(("backends", "shared.contract"), "shared.ops")


def test_the_engine_reaches_backends_through_the_registry():
    found = offenders("", ("backends.", "outside.wgpu", "outside.moderngl"))
    assert not [edge for edge in found if not edge[0].startswith("backends")]


def test_importers_use_public_functions_rather_than_ops():
    assert not offenders("importers", "shared.ops")
