"""Printing text that may hold users' names and paths."""

import io
import sys

from rich.console import Console


def literal_console(stderr: bool = False) -> Console:
    """It prints "[bold]" and ":cat:" as they are, and breaks no line."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def allow_any_character() -> None:
    """Pipes and files get UTF-8, where Windows would give them its code page. A terminal escapes what it lacks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")
