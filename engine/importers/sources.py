"""Finding a model from what the user wrote: a file, a folder, or an address on the Hub."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import Any

from twinshade.importers.files import Files
from twinshade.importers.formats import FROM_TENSORFLOW, FROM_TORCH
from twinshade.importers.hub import AbsentFileError, Repository
from twinshade.shared.errors import ArgumentError, ModelError, ModelNotFoundError

_USUAL_NAMES = ("model.onnx", "model.json", "onnx/model.onnx")


def open_source(source: Any) -> Files:
    if not isinstance(source, str | os.PathLike):
        raise ArgumentError(f"load: the source must be a path or an hf:// address, not {type(source).__name__}")
    name = os.fsdecode(source)
    if name.startswith("hf://"):
        return HubFiles(name)
    if re.match(r"\w{2,}://", name):
        raise ArgumentError(f"load: of addresses, only hf://owner/repo/path is fetched; download {name} first")
    path = Path(os.path.abspath(os.path.expanduser(name)))
    if not os.path.exists(path):
        raise ModelNotFoundError(f"there is no file or folder {name}")
    return Files(_model_in(path) if path.is_dir() else path)


def _model_in(folder: Path) -> Path:
    found = [folder / name for name in _USUAL_NAMES[:2] if (folder / name).is_file()]
    found = found or sorted([*folder.glob("*.onnx"), *filter(_is_tfjs, folder.glob("*.json"))])
    found = found or [folder / name for name in _USUAL_NAMES[2:] if (folder / name).is_file()]
    if len(found) == 1:
        return found[0]
    if found:
        raise ModelError(f"{folder} holds several models; name one of {', '.join(path.name for path in found)}")
    if (folder / "saved_model.pb").exists():
        raise ModelError(f"{folder} is a TensorFlow SavedModel; {FROM_TENSORFLOW}")
    raise ModelNotFoundError(f"{folder} holds no .onnx file and no TF.js model.json; if it is PyTorch's, {FROM_TORCH}")


def _is_tfjs(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file() and b'"modelTopology"' in path.read_bytes()


class HubFiles(Files):
    """A model on the Hugging Face Hub. Only the files that it needs are fetched, into the Hub's own cache."""

    def __init__(self, address: str) -> None:
        self.repository = Repository(address)
        given = self.repository.path
        names = [given] if given.suffix else [given / name for name in _USUAL_NAMES]
        for name in names:
            try:
                path = self.repository.fetch(name)
                break
            except AbsentFileError as error:
                if given.suffix:
                    raise
                if name is names[-1]:
                    tried = " or ".join(map(str, names[:-1]))
                    raise ModelNotFoundError(f"{error}; nor was {tried} found, so name the model's file") from error
        self.folder = name.parent
        super().__init__(path)

    def locate(self, relative: PurePosixPath) -> Path:
        return self.repository.fetch(self.folder / relative)
