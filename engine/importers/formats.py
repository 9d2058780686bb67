"""Telling a model's format from its content, and what to do with the formats that are not read."""

import re

from twinshade.importers.files import Files
from twinshade.shared.errors import ModelError

FROM_TORCH = "load it in PyTorch and give the module to ts.from_torch, or export it with torch.onnx.export"
AS_TEXT = "ts.text.load opens a language model as it is"
FROM_KERAS = "convert it with `tensorflowjs_converter`, or save it with Keras's model.export(path, format='onnx')"
FROM_TENSORFLOW = "convert it with `tensorflowjs_converter` or `python -m tf2onnx.convert`"
_OTHER_FORMATS = (  # how each begins, what it is, and the way out
    (rb".{4}TFL3", "a TensorFlow Lite model", "convert it with `python -m tf2onnx.convert --tflite`"),
    (rb".{4}ORTM", "in ONNX Runtime's own format", "load the .onnx file that it was converted from"),
    (rb"\x89HDF", "a Keras HDF5 file", FROM_KERAS),
    (rb"PK\x03\x04.{26}(metadata|config)\.json", "a Keras archive", FROM_KERAS),
    (rb"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint", f"unpack it, or {FROM_TORCH}"),
    (rb".{4}\0{4}\{", "a safetensors file, which holds weights but no graph", f"{FROM_TORCH}; {AS_TEXT}"),
    (rb"\x80[\x02-\x05]", "a Python pickle, such as a PyTorch checkpoint", FROM_TORCH),
    (rb"GGUF", "a GGUF file", f"take the model that it was made from and {FROM_TORCH}; {AS_TEXT}"),
    (rb"\x1f\x8b", "compressed with gzip", "unpack it first"),
    (rb"\x08\x01\x12.{1,5}\x0a", "a TensorFlow SavedModel", FROM_TENSORFLOW),
    (rb"\x0a.{1,3}\x0a.{1,200}\x12.(Placeholder|Const)", "a frozen TensorFlow graph", FROM_TENSORFLOW),
)


def format_of(files: Files) -> str:
    start = bytes(files.main[:256])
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
