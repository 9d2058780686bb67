"""Warnings about assignments that would reach further in NumPy than they do here."""

from __future__ import annotations

import sys
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from twinshade.core.graph import Node

__all__ = ["LostWriteWarning"]


class LostWriteWarning(UserWarning):
    """An assignment went to a slice that was then dropped, or to an array that `jit` holds as a constant."""


def users_line() -> tuple[str, int, dict[str, Any]]:
    """The file, line and globals of the innermost caller outside this package."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("twinshade."):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno, frame.f_globals


def warn_at(place: tuple[str, int, dict[str, Any]], message: str) -> None:
    file, line, names = place
    registry = names.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, LostWriteWarning, file, line, names.get("__name__", file), registry)


class Notes:
    """What is known of the few arrays whose assignments may be lost. It never changes a value."""

    __slots__ = ("base", "unread", "users", "watchers")

    def __init__(self, base: weakref.ref[Any] | None = None) -> None:
        self.base = base  # the array of which NumPy would have made this one a view
        self.watchers: tuple[weakref.WeakMethod[Callable[[str], None]], ...] = ()  # told of the next assignment
        self.unread: tuple[str, int, dict[str, Any]] | None = None  # the line of an assignment that nothing has read
        self.users = 0  # of the assigned node, at that time

    def watch(self, tell: Callable[[str], None]) -> None:
        """Have a method hear of the next assignment, if its object is still alive."""
        self.watchers = (*(x for x in self.watchers if x() not in (None, tell)), weakref.WeakMethod(tell))

    def assigned(self, node: Node) -> None:
        place = users_line()
        self.unread, self.users = place if self.base and self.base() is not None else None, node.users
        watchers, self.watchers = self.watchers, ()
        for watcher in watchers:
            if tell := watcher():
                tell(f"of shape {node.spec.shape}, at {place[0]}:{place[1]}")

    def dropped(self, node: Node) -> None:
        if self.unread and node.users == self.users and not sys.is_finalizing():
            warn_at(
                self.unread,
                f"the assignment at line {self.unread[1]} changed nothing: a slice or a reshape is a copy, and this "
                "one was dropped unread. Assign to the array itself, as in x[0, 1] = 5 or x[i] += 1",
            )
