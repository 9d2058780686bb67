"""From tokens to text, piece by piece."""

from collections.abc import Collection, Sequence
from typing import Any

_BEHIND = 4  # tokens of a prompt that decide how the next one reads, as with a space before it


class Answer:
    """Text is held back while it ends in a part of a character, or in what may become a stop string."""

    def __init__(self, tokenizer: Any, before: Sequence[int], ends: Collection[int], stops: Sequence[str]) -> None:
        self._decode, self._ends, self._stops = tokenizer.decode, ends, stops
        self._behind = list(before[-_BEHIND:])  # tokens whose text has been taken
        if "\ufffd" in self._decode(self._behind):  # they start inside a character
            self._behind = list(before)
        self._pending: list[int] = []
        self._held = ""
        self.reason: str | None = None  # why it ended, once it has

    def add(self, token: int) -> str:
        """The text that can now be given out."""
        if self.reason:
            return ""
        if token in self._ends:
            return self.finish("end")
        self._pending.append(token)
        if not (new := self._new_text()) or new.endswith("\ufffd"):
            return ""
        self._behind, self._pending = self._pending, []
        text = self._cut(self._held + new)
        starts = (n for stop in self._stops for n in range(1, len(stop)) if text.endswith(stop[:n]))
        ready = len(text) - (0 if self.reason else max(starts, default=0))
        self._held = text[ready:]
        return text[:ready]

    def finish(self, reason: str) -> str:
        """The text that was held back, less a character that was left unfinished."""
        if self.reason:
            return ""
        self.reason = reason
        return self._cut(self._held + self._new_text().rstrip("\ufffd"))

    def _new_text(self) -> str:
        old, whole = self._decode(self._behind), self._decode(self._behind + self._pending)
        return whole[len(old) :] if whole.startswith(old) else self._decode(self._pending)

    def _cut(self, text: str) -> str:
        if places := [text.index(stop) for stop in self._stops if stop in text]:
            self.reason = "stop"
            return text[: min(places)]
        return text
