"""A model's files: the one that describes it, and those beside it that hold its weights."""

import importlib
import os
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import ModuleType
from typing import Any

import numpy as np

from twinshade.shared.errors import MissingPackageError, ModelError, ModelNotFoundError

Content = bytes | memoryview


def optional_import(module: str, package: str, purpose: str, extra: str = "models") -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingPackageError(
            f'{purpose} needs the {package} package; install it with: pip install "twinshade[{extra}]"'
        ) from error


def check_not_placeholder(name: str, content: Content) -> None:
    """Refuse what a download often leaves in place of a file."""
    start = bytes(content[:256]).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(f"{name} is a Git LFS pointer, not the file itself; run `git lfs pull` to fetch it")
    if start.startswith((b"<!doctype html", b"<html", b"<head", b"<body", b"<?xml", b"<!--")):
        raise ModelError(f"{name} is an HTML page, not a model's file; download it again from its raw link")


def _is_blob_of(repository: Path, link: Path, target: Path) -> bool:
    """The Hub's cache keeps CACHE/REPOSITORY/snapshots/COMMIT/NAME as a link into CACHE/REPOSITORY/blobs.

    For a file that came through Xet, that blob is itself a link into CACHE/blobs, which all repositories share.
    """
    own, shared = repository / "blobs", repository.parent / "blobs"
    if link.is_symlink() and target.is_relative_to(shared):
        return Path(os.path.realpath(link.parent / link.readlink().parent)) == own
    return target.is_relative_to(own)


class Files:
    """Reads each file once and keeps its bytes: weights are views of them, and a model pickles as them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.contents: dict[str, Content] = {}
        self.main = self._read(path)

    def __getstate__(self) -> dict[str, Any]:
        path = self.path.as_posix()  # a Path opens only on its own kind of system
        contents = {name: bytes(content) for name, content in self.contents.items()}
        return vars(self) | {"path": path, "main": bytes(self.main), "contents": contents}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, path=Path(state["path"]))

    def beside(self, name: Any) -> Content:
        """A file that the model names, which must lie in the model's folder or below it."""
        if not isinstance(name, str) or not name or "\0" in name:
            raise ModelError(f"{self.path} gives {name!r} as the name of a weight file")
        if name not in self.contents:
            relative = PurePosixPath(os.path.normpath(name.replace("\\", "/")).replace(os.sep, "/"))
            if relative.is_absolute() or PureWindowsPath(name).drive or ".." in relative.parts or "://" in name:
                raise self._outside(name)
            path = self.locate(relative)
            if not self._is_inside(path):
                raise self._outside(name)
            self.contents[name] = self._read(path)
        return self.contents[name]

    def locate(self, relative: PurePosixPath) -> Path:
        return self.path.parent / relative

    def _outside(self, name: str) -> ModelError:
        return ModelError(f"the weight path {name!r} leads outside the model's folder, {self.path.parent}")

    def _is_inside(self, path: Path) -> bool:
        folder, target = self.path.parent.resolve(), Path(os.path.realpath(path))
        repositories = [parent.parent for parent in folder.parents if parent.name == "snapshots"]
        return target.is_relative_to(folder) or any(_is_blob_of(each, path, target) for each in repositories)

    def _read(self, path: Path) -> Content:
        try:
            if not path.is_file():
                raise ModelNotFoundError(f"the file {path} is missing; a model's weight files must lie beside it")
            # Fresh memory costs more than the copy into it, and NumPy asks for large pages.
            content = np.fromfile(path, np.uint8).data.toreadonly()
        except ModelError:
            raise
        except OSError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from None
        check_not_placeholder(str(path), content)
        return content
