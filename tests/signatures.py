"""Whether a signature still accepts every call that an earlier one did. Both are text, as the interface lists have."""

import ast
from inspect import Parameter

_REQUIRED = Parameter.empty


def split(line):
    """A line's name, and its signature, which is "" if it has none."""
    name, bracket, rest = line.partition("(")
    return name, bracket + rest


def parse(signature):
    """The parameters, with each default as its text."""
    found = ast.parse(f"def f{signature.replace('<lambda>', '...')}: pass").body[0].args
    positional = [(arg, Parameter.POSITIONAL_ONLY) for arg in found.posonlyargs]
    positional += [(arg, Parameter.POSITIONAL_OR_KEYWORD) for arg in found.args]
    defaults = [None] * (len(positional) - len(found.defaults)) + found.defaults
    rows = [
        *((arg, kind, default) for (arg, kind), default in zip(positional, defaults, strict=True)),
        (found.vararg, Parameter.VAR_POSITIONAL, None),
        *((arg, Parameter.KEYWORD_ONLY, d) for arg, d in zip(found.kwonlyargs, found.kw_defaults, strict=True)),
        (found.kwarg, Parameter.VAR_KEYWORD, None),
    ]
    return [Parameter(arg.arg, kind, default=ast.unparse(d) if d else _REQUIRED) for arg, kind, d in rows if arg]


def _successor(old, place, parameters):
    """The parameter that takes what a caller gave to `old`, in every way that it could be given."""
    for at, new in enumerate(parameters):
        by_place = at == place and new.kind <= Parameter.POSITIONAL_OR_KEYWORD
        by_name = new.name == old.name and new.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
        if {
            Parameter.POSITIONAL_ONLY: by_place,
            Parameter.POSITIONAL_OR_KEYWORD: by_place and by_name,
            Parameter.VAR_POSITIONAL: at == place and new.kind is old.kind,
            Parameter.KEYWORD_ONLY: by_name,
            Parameter.VAR_KEYWORD: new.kind is old.kind,
        }[old.kind]:
            return new
    return None


def is_compatible(before, after):
    if not before or not after:
        return not before
    parameters, taken = parse(after), set()
    for place, old in enumerate(parse(before)):
        new = _successor(old, place, parameters)
        if new is None or old.default not in (_REQUIRED, new.default):
            return False
        taken.add(new.name)
    variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return all(new.name in taken or new.default is not _REQUIRED or new.kind in variadic for new in parameters)
