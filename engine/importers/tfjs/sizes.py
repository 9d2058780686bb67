"""The rules by which TensorFlow's shape arithmetic keeps sizes that are known at run time."""

import operator

from twinshade.importers.sized import PRODUCT, SUM, Rule, converted, mapping, moving
from twinshade.importers.tfjs.nodes import Node

_MOVES = "ExpandDims Gather GatherV2 Reshape Slice SplitV Squeeze StridedSlice Tile Transpose Unpack"
_ARITHMETIC = {"Add": "add", "AddV2": "add", "Sub": "sub", "Mul": "mul", "Neg": "neg", "FloorMod": "mod"}
_COMPARISONS = {"Equal": "eq", "NotEqual": "ne", "Less": "lt", "Greater": "gt", "LessEqual": "le", "GreaterEqual": "ge"}
_RULES: dict[str, Rule] = {
    **dict.fromkeys(_MOVES.split(), moving()),
    **{op: mapping(getattr(operator, name)) for op, name in _ARITHMETIC.items()},
    **{op: mapping(getattr(operator, name), bool) for op, name in _COMPARISONS.items()},
    **dict.fromkeys(("Div", "FloorDiv"), mapping(operator.floordiv)),
    "Concat": moving(slice(1, None)),
    "ConcatV2": moving(slice(-1)),
    "Maximum": mapping(max),
    "Minimum": mapping(min),
    "Pack": moving(slice(None)),
    "Prod": PRODUCT,
    "SelectV2": mapping(lambda condition, a, b: a if condition else b),
    "Sum": SUM,
}


def rule_for(node: Node) -> Rule | None:
    return (lambda _, values: converted(values[0], node.dtype("DstT"))) if node.op == "Cast" else _RULES.get(node.op)
