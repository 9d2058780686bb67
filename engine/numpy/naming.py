"""Many functions are made by a factory. Pickles, Python's errors and pandas know a function by its name."""

from inspect import isfunction
from typing import Any


def name_functions(namespace: dict[str, Any]) -> None:
    """Give each of our functions in a module's `__all__` the name by which it is found there."""
    for name in namespace["__all__"]:
        function = namespace[name]
        if isfunction(function) and function.__module__.startswith("twinshade.numpy"):
            function.__module__, function.__name__, function.__qualname__ = namespace["__name__"], name, name
