"""The rules by which ONNX's shape arithmetic keeps sizes that are known at run time."""

import operator
from collections.abc import Mapping
from typing import Any

from twinshade.importers.onnx.tensors import DTYPES
from twinshade.importers.sized import PRODUCT, SUM, Rule, converted, mapping, moving, reducing


def _quotient(a: int, b: int) -> int:
    """Rounded towards zero."""
    return a // b if (a >= 0) == (b > 0) else -(-a // b)


_MOVES = "Expand Flatten Gather GatherElements Reshape Slice Split Squeeze Tile Transpose Unsqueeze"
_COMPARISONS = {"Equal": "eq", "Less": "lt", "Greater": "gt", "LessOrEqual": "le", "GreaterOrEqual": "ge"}
_RULES: dict[str, Rule] = {
    **dict.fromkeys(_MOVES.split(), moving()),
    **{kind: mapping(getattr(operator, kind.lower())) for kind in ("Abs", "Add", "Mul", "Neg", "Sub")},
    **{kind: mapping(getattr(operator, name), bool) for kind, name in _COMPARISONS.items()},
    "Concat": moving(slice(None)),
    "Div": mapping(_quotient),
    "Max": mapping(lambda *numbers: max(numbers)),
    "Min": mapping(lambda *numbers: min(numbers)),
    "ReduceMax": reducing(max),
    "ReduceMin": reducing(min),
    "ReduceProd": PRODUCT,
    "ReduceSum": SUM,
    "Where": mapping(lambda condition, a, b: a if condition else b),
}


def rule_for(kind: str, attributes: Mapping[str, Any]) -> Rule | None:
    if kind == "Cast":
        return lambda _, values: converted(values[0], DTYPES[attributes["to"]])
    if kind == "Mod":
        return mapping((lambda a, b: a - b * _quotient(a, b)) if attributes.get("fmod") else operator.mod)
    return _RULES.get(kind)
