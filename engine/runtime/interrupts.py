"""Holding Ctrl-C back while a device is in use, so that it never lands between a lock and its release."""

import _signal as signal  # type: ignore[import-not-found]  # its wrapper adds 20 µs of enums to every launch
import threading
from collections.abc import Callable
from typing import Any


class Deferral:
    """From its creation until `finish`, a first Ctrl-C waits. A second one does not."""

    def __init__(self) -> None:
        self._handler: Callable[..., Any] | None = None
        self._waiting = False
        if threading.current_thread() is threading.main_thread() and callable(
            handler := signal.getsignal(signal.SIGINT)
        ):
            self._handler = handler
            signal.signal(signal.SIGINT, self._hold)

    def _hold(self, *_: object) -> None:
        if self._waiting:
            self.finish()
        self._waiting = True

    def deliver(self) -> None:
        """Let a waiting Ctrl-C through now."""
        if self._waiting and self._handler is not None:
            self._waiting = False
            self._handler(signal.SIGINT, None)

    def finish(self) -> None:
        handler, self._handler = self._handler, None
        if handler is not None:
            signal.signal(signal.SIGINT, handler)
            if self._waiting:
                handler(signal.SIGINT, None)
