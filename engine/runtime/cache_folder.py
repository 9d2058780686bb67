"""The folder in which plans and tuned schedules are kept."""

import os
import sys
from pathlib import Path

from twinshade.runtime.staging import staging


def folder() -> Path | None:
    """TWINSHADE_CACHE, or the platform's place for caches. "off" means none."""
    chosen = os.environ.get("TWINSHADE_CACHE", "").strip()
    if chosen:
        return None if chosen.lower() == "off" else Path(os.path.expanduser(chosen))
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME") or usual
    return Path(os.path.expanduser(base), "twinshade")


def replace_file(path: Path, content: bytes) -> None:
    """All at once, and for this user alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with staging(path.parent) as scratch:
        partial = scratch / path.name
        partial.touch(0o600)
        partial.write_bytes(content)
        partial.replace(path)
