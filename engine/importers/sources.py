"""Finding a model from what the user wrote, and telling its format from its content."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import Any

from twinshade.importers.files import Files, optional_import
from twinshade.shared.errors import ArgumentError, ModelError, ModelNotFoundError

_USUAL_NAMES = ("model.onnx", "model.json", "onnx/model.onnx")
_FROM_TORCH = "export it with torch.onnx.export, or with `optimum-cli export onnx` for a Hugging Face model"
_FROM_KERAS = "convert it with `tensorflowjs_converter`, or save it with Keras's model.export(path, format='onnx')"
_FROM_TENSORFLOW = "convert it with `tensorflowjs_converter` or `python -m tf2onnx.convert`"
_OTHER_FORMATS = (  # how each begins, what it is, and the way out
    (rb".{4}TFL3", "a TensorFlow Lite model", "convert it with `python -m tf2onnx.convert --tflite`"),
    (rb".{4}ORTM", "in ONNX Runtime's own format", "load the .onnx file that it was converted from"),
    (rb"\x89HDF", "a Keras HDF5 file", _FROM_KERAS),
    (rb"PK\x03\x04.{26}(metadata|config)\.json", "a Keras archive", _FROM_KERAS),
    (rb"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint", f"unpack it, or {_FROM_TORCH}"),
    (rb".{4}\0{4}\{", "a safetensors file, which holds weights but no graph", _FROM_TORCH),
    (rb"\x80[\x02-\x05]", "a Python pickle, such as a PyTorch checkpoint", _FROM_TORCH),
    (rb"GGUF", "a GGUF file", f"take the model that it was made from and {_FROM_TORCH}"),
    (rb"\x1f\x8b", "compressed with gzip", "unpack it first"),
    (rb"\x08\x01\x12.{1,5}\x0a", "a TensorFlow SavedModel", _FROM_TENSORFLOW),
    (rb"\x0a.{1,3}\x0a.{1,200}\x12.(Placeholder|Const)", "a frozen TensorFlow graph", _FROM_TENSORFLOW),
)


def format_of(files: Files) -> str:
    start = files.main[:256]
    if not start:
        raise ModelError(f"{files.path} is empty; download or export it again")
    for pattern, what, advice in _OTHER_FORMATS:
        if re.match(pattern, start, re.DOTALL):
            raise ModelError(f"{files.path} is {what}; only ONNX and TF.js models are read, so {advice}")
    if start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b"{", b"[")):
        return "tfjs"
    if start[0] in b"\x08\x12\x3a":  # the protobuf tags of ir_version, producer_name and graph
        return "onnx"
    raise ModelError(f"{files.path} is neither an ONNX file nor a TF.js model.json; convert the model to one of those")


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
        raise ModelError(f"{folder} is a TensorFlow SavedModel; {_FROM_TENSORFLOW}")
    raise ModelNotFoundError(f"{folder} holds no .onnx file and no TF.js model.json; if it is PyTorch's, {_FROM_TORCH}")


def _is_tfjs(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file() and b'"modelTopology"' in path.read_bytes()


class HubFiles(Files):
    """A model on the Hugging Face Hub. Only the files that it needs are fetched, into the Hub's own cache."""

    def __init__(self, address: str) -> None:
        match = re.fullmatch(r"hf://([^/@]+/[^/@]+)(?:@([^/]+))?(?:/(.*))?", address)
        if match is None or ".." in address.split("/"):
            raise ArgumentError(f"load: {address} should read hf://owner/repo/path or hf://owner/repo@revision/path")
        self.repository, self.revision = match[1], match[2]
        given = PurePosixPath(match[3] or "")
        *guesses, last = [given] if given.suffix else [given / name for name in _USUAL_NAMES]
        for name in (*guesses, last):
            try:
                path = self._fetch(name)
                break
            except ModelNotFoundError:
                if name is last:
                    raise
        self.folder = name.parent
        super().__init__(path)

    def locate(self, relative: PurePosixPath) -> Path:
        return self._fetch(self.folder / relative)

    def _fetch(self, name: PurePosixPath) -> Path:
        hub = optional_import("huggingface_hub", "huggingface-hub", "loading from hf://")
        try:
            return Path(hub.hf_hub_download(self.repository, str(name), revision=self.revision))
        except Exception as error:  # the errors are those of whichever HTTP library this version of it uses
            reason = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
            raise ModelNotFoundError(f"cannot fetch {name} from {self.repository} on the Hub: {reason}") from error
