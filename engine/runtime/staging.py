"""Folders in which files are written before they are moved into place.

A writer holds a lock in its folder, which the system drops when the process ends. So the next writer can tell
what a killed one left from what a live one is using, whatever their clocks and process ids.
"""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_NAME = ".twinshade-{}.partial"
_LOCK, _FILES = "lock", "files"

if sys.platform == "win32":
    import msvcrt

    def _hold(lock: BinaryIO, wait: bool) -> None:
        msvcrt.locking(lock.fileno(), msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def _hold(lock: BinaryIO, wait: bool) -> None:
        fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """An empty folder below `parent`, which is removed afterwards with whatever is still in it."""
    remove_abandoned(parent)
    while True:
        folder = parent / _NAME.format(secrets.token_hex(8))
        folder.mkdir()
        with ExitStack() as stack:
            stack.callback(_remove_emptied, folder)
            try:
                lock = stack.enter_context((folder / _LOCK).open("xb"))
                with suppress(OSError):  # where a file system has no locks, nothing counts as abandoned
                    _hold(lock, wait=True)
                (folder / _FILES).mkdir()
            except FileNotFoundError:  # another writer removed the folder before it was locked
                continue
            stack.callback(shutil.rmtree, folder / _FILES, ignore_errors=True)
            yield folder / _FILES
            return


def write_whole(path: str | os.PathLike[str], content: bytes | memoryview) -> None:
    """Write a user's file, through any link to it. A failure leaves an earlier one whole."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device, which a rename would destroy
        Path(path).write_bytes(content)
        return
    target = Path(os.path.realpath(path))
    try:
        with staging(target.parent) as folder:
            partial = folder / "content"
            with partial.open("xb") as file:
                if target.exists():  # first, so that a private file's contents are never open to others
                    partial.chmod(target.stat().st_mode)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(target)) from None


def remove_abandoned(parent: Path) -> None:
    """Remove the staging folders in `parent` whose writers have died, as far as we may."""
    for folder in parent.glob(_NAME.format("[0-9a-f]" * 16)):
        with suppress(OSError):
            if folder.is_symlink():
                continue
            if not os.listdir(folder):
                folder.rmdir()
                continue
            with (folder / _LOCK).open("r+b") as lock:
                _hold(lock, wait=False)
                shutil.rmtree(folder / _FILES, ignore_errors=True)
            _remove_emptied(folder)


def _remove_emptied(folder: Path) -> None:
    """The lock stays for as long as the files do, so that a later writer can finish the job."""
    with suppress(OSError):
        if not (folder / _FILES).exists():
            (folder / _LOCK).unlink(missing_ok=True)
            folder.rmdir()
