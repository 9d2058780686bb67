"""TensorFlow.js's model.json: a TensorFlow graph or a Keras model, and a manifest of weight shards."""

import json

from twinshade.importers.files import Files
from twinshade.importers.program import Program
from twinshade.importers.tfjs import graph, keras
from twinshade.importers.tfjs.weights import read_weights
from twinshade.shared.errors import LimitError, ModelError


def read(files: Files) -> Program:
    try:
        document = json.loads(bytes(files.main))
    except RecursionError:
        raise LimitError("its JSON is nested too deeply to be a model") from None
    except ValueError as error:
        raise ModelError(f"it is not valid JSON, so it is truncated or damaged ({error})") from None
    topology = document.get("modelTopology") if isinstance(document, dict) else None
    if not isinstance(topology, dict):
        raise ModelError("it is JSON but has no modelTopology, so it is not a TF.js model.json")
    weights = read_weights(document.get("weightsManifest") or [], files)
    if "node" in topology:
        signature = document.get("signature") or (document.get("userDefinedMetadata") or {}).get("signature")
        return graph.read(topology, signature or {}, weights)
    if "model_config" in topology or "class_name" in topology:
        return keras.read(topology, weights)
    raise ModelError("its modelTopology is neither a graph model's nor a layers model's")
