"""ONNX files as programs. `graphs` turns nodes into steps, by the lowerings in `ops` or by function bodies."""

from twinshade.importers.files import Files
from twinshade.importers.onnx import ops  # noqa: F401  (importing registers the lowerings)
from twinshade.importers.onnx.graphs import Reader, Scope, has_body, opsets_of
from twinshade.importers.onnx.lowering import LOWERINGS
from twinshade.importers.onnx.messages import package
from twinshade.importers.onnx.tensors import read_tensor
from twinshade.importers.onnx.wire import parse_model
from twinshade.importers.program import Program
from twinshade.importers.registry import refuse_unsupported
from twinshade.shared.errors import ModelError, UnsupportedModelError

OLDEST_OPSET = 7  # in older files, only the nodes that still mean the same will load


def read(files: Files) -> Program:
    model, initializers = parse_model(files.main)
    opsets = opsets_of(model)
    if not opsets:
        raise ModelError("the file names no opset; it is truncated, or is not an ONNX model")
    reader = Reader(files, model.functions)
    reader.note_types(tensor for tensor, _ in initializers)
    weights = {tensor.name: read_tensor(tensor, files, raw) for tensor, raw in initializers}
    program = reader.graph(model.graph, Scope(opsets, {}, 0), weights)
    if reader.unsupported and opsets.get("", OLDEST_OPSET) < OLDEST_OPSET:
        raise UnsupportedModelError(
            f"the model uses opset {opsets['']}; raise it to {OLDEST_OPSET} or later with onnx.version_converter"
        )
    refuse_unsupported(reader.unsupported)
    return program


def supported_ops() -> list[str]:
    """The node types that load, as "Type" or "domain.Type"."""
    functions = {schema.name for schema in package().defs.get_all_schemas() if not schema.domain and has_body(schema)}
    return sorted(LOWERINGS.keys() | functions | {"Constant"})
