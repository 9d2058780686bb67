"""The module paths of the first release, which its pickles and its manual name. Each leads to today's module."""

import importlib
import sys

# Each of these modules stood one folder higher.
_MOVED = {
    "core": "arrays graph ops evaluation context host options trees tree_paths gradients",
    "runtime": "choice placement pool disk_cache interrupts profiling settings housekeeping",
    "transforms": "replay tracing constants autodiff backward precision custom_ops",
    "shared.expressions": "expr simplify indices rewrite scalar maths loops semantics",
    "shared.definitions": "op forms",
    "shared.contract": "kernel lanes layout uniforms plan device borrowed",
}


def install() -> None:
    for folder, names in _MOVED.items():
        parent = sys.modules[f"twinshade.{folder}".rpartition(".")[0]]
        for name in names.split():
            module = importlib.import_module(f"twinshade.{folder}.{name}")
            sys.modules[f"{parent.__name__}.{name}"] = module
            setattr(parent, name, module)
