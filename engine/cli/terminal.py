"""Printing text that may hold users' names and paths."""

from rich.console import Console


def literal_console(stderr: bool = False) -> Console:
    """It prints "[bold]" and ":cat:" as they are, and breaks no line."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
