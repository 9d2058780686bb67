"""Putting an export's files in place: all of them or none, and over nothing but an earlier export's.

The manifest records each file's digest, which is how a later export knows that a file is still ours.
"""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from twinshade.runtime.staging import remove_abandoned, staging
from twinshade.shared.errors import ArgumentError

MANIFEST = "export.json"
_FORMAT = "twinshade"


class OccupiedError(ArgumentError, FileExistsError):
    """An export would overwrite something that no export wrote."""


def check_is_folder(path: Path) -> None:
    if os.path.lexists(path) and not path.is_dir():
        raise OccupiedError(f"export: {path} is not a directory; name one, or a path that does not exist yet")


def write(path: Path, contents: Mapping[str, bytes | bytearray], manifest: Mapping[str, Any]) -> None:
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    if foreign := _foreign(path, digests):
        raise OccupiedError(
            f"export: {path} has {', '.join(foreign)}, which no export wrote or which changed since; "
            "move that away, or name another directory"
        )
    contents = {**contents, MANIFEST: json.dumps({"format": _FORMAT, **manifest, "files": digests}).encode()}
    exists = path.is_dir()
    path.parent.mkdir(parents=True, exist_ok=True)
    if exists:
        remove_abandoned(path.parent)  # where an export was staged before the directory was there
    with staging(path if exists else path.parent) as scratch:
        staged = scratch / "new"
        staged.mkdir()
        for name, content in contents.items():
            (staged / name).write_bytes(content)
        if exists:
            _swap(list(contents), staged, path, scratch)
        else:
            staged.rename(path)


def _foreign(path: Path, digests: Mapping[str, str]) -> list[str]:
    earlier = _earlier_digests(path / MANIFEST)

    def is_ours(file: Path) -> bool:
        if file.is_symlink() or not file.is_file():
            return False
        if file.name == MANIFEST:
            return bool(earlier)
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() in (earlier.get(file.name), digests[file.name])

    return [name for name in (*digests, MANIFEST) if os.path.lexists(path / name) and not is_ours(path / name)]


def _earlier_digests(manifest: Path) -> dict[str, str]:
    try:
        record = json.loads(manifest.read_bytes())
        return dict(record["files"]) if record["format"] == _FORMAT else {}
    except (OSError, LookupError, TypeError, ValueError):
        return {}


def _swap(names: Sequence[str], staged: Path, path: Path, aside: Path) -> None:
    """Move the old files out and then the staged ones in. If that is interrupted, the moves are undone.

    The manifest, last of the `names`, leaves last and arrives first. So a process that is killed leaves files of one
    export only, with their manifest: `load` says which is missing, and the next export knows them for ours.
    """
    moves = [(path / name, aside / name) for name in names if (path / name).exists()]
    moves += [(staged / name, path / name) for name in reversed(names)]
    begun = []
    try:
        for move in moves:
            begun.append(move)
            os.replace(*move)
    except BaseException:
        for source, target in reversed(begun):
            if target.exists():
                os.replace(target, source)
        raise
