"""Writes small model files, as the converters would."""

import base64
import json

import numpy as np

TYPES = {"float32": "DT_FLOAT", "int32": "DT_INT32", "bool": "DT_BOOL", "complex64": "DT_COMPLEX64"}


def narrowed(value):
    value = np.asarray(value)
    return value.astype({"f": "float32", "i": "int32", "b": "bool", "c": "complex64"}[value.dtype.kind])


def attribute(value):
    """A tuple is a shape, and a dict is already in TensorFlow's form."""
    if isinstance(value, dict):
        return value
    if isinstance(value, tuple):
        return {"shape": {"dim": [{"size": str(-1 if n is None else n)} for n in value]}}
    if isinstance(value, list):
        items = [attribute(item) for item in value]
        return {"list": {field: [item[field] for item in items] for field in (items[0] if items else ())}}
    if isinstance(value, str):
        return {"type": value} if value.startswith("DT_") else {"s": base64.b64encode(value.encode()).decode()}
    return {"b": value} if isinstance(value, bool) else {"i": str(value)} if isinstance(value, int) else {"f": value}


def write_tfjs(folder, topology, weights, shard_bytes=2**22, **extra):
    entries = [{"name": name, "shape": list(x.shape), "dtype": x.dtype.name} for name, x in weights.items()]
    data = b"".join(x.tobytes() for x in weights.values())
    folder.mkdir(parents=True, exist_ok=True)
    shards = {f"shard{n}.bin": data[at : at + shard_bytes] for n, at in enumerate(range(0, len(data), shard_bytes))}
    for name, content in shards.items():
        (folder / name).write_bytes(content)
    document = {"modelTopology": topology, "weightsManifest": [{"paths": list(shards), "weights": entries}], **extra}
    (folder / "model.json").write_text(json.dumps(document, indent=1))
    return folder / "model.json"


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
    return path


class Graph:
    """A TensorFlow graph. A node's input is a name, or a value for which a constant is made."""

    def __init__(self):
        self.nodes, self.weights, self.functions = [], {}, []

    def input(self, name, shape, dtype="float32"):
        return self.add("Placeholder", name=name, shape=tuple(shape), dtype=TYPES[dtype])

    def constant(self, value, *controls):
        name = f"constant{len(self.weights)}"
        self.weights[name] = narrowed(value)
        return self.add("Const", *controls, name=name, dtype=TYPES[self.weights[name].dtype.name])

    def add(self, op, *inputs, name=None, **attributes):
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        name = name or f"{op}_{len(self.nodes)}"
        attributes = {key: attribute(value) for key, value in attributes.items()}
        self.nodes.append({"name": name, "op": op, "input": inputs, "attr": attributes})
        return name

    def function(self, name, arguments, build):
        """`build` adds the function's nodes and returns its results. Gives the attribute that names it."""
        outer, self.nodes = self.nodes, []
        results = {f"out{n}": result for n, result in enumerate(build(*arguments))}
        signature = {"name": name}
        for side, names in (("inputArg", arguments), ("outputArg", results)):
            signature[side] = [{"name": argument, "type": "DT_FLOAT"} for argument in names]
        self.functions.append({"signature": signature, "nodeDef": self.nodes, "ret": results})
        self.nodes = outer
        return {"func": {"name": name}}

    def loop(self, frame, starts, fixed, condition, body):
        """A loop of Switch and Merge nodes. Its two functions take the variables and then the fixed values."""
        fixed = [self.add("Enter", x, frame_name=frame, is_constant=True) for x in fixed]
        enters = [self.add("Enter", x, frame_name=frame) for x in starts]
        merges = [self.add("Merge", enter, f"{frame}/next{n}") for n, enter in enumerate(enters)]
        goes_on = self.add("LoopCond", condition(*merges, *fixed))
        switches = [self.add("Switch", merge, goes_on) for merge in merges]
        for n, x in enumerate(body(*(self.add("Identity", f"{switch}:1") for switch in switches), *fixed)):
            self.add("NextIteration", x, name=f"{frame}/next{n}")
        return [self.add("Exit", switch) for switch in switches]

    def write(self, folder, *outputs, **options):
        topology = {"node": self.nodes, "library": {"function": self.functions}, "versions": {"producer": 1}}
        signature = {"outputs": {f"output_{n}": {"name": name} for n, name in enumerate(outputs)}}
        return write_tfjs(folder, topology, self.weights, format="graph-model", signature=signature, **options)


def dense_graph(folder, **options):
    """`y = relu(x @ w + b)`, with the function that computes the same."""
    rng = np.random.default_rng(1)
    w, b = rng.standard_normal((3, 4), np.float32), rng.standard_normal(4, np.float32)
    graph = Graph()
    product = graph.add("MatMul", graph.input("x", (None, 3)), w, name="product")
    graph.add("Relu", graph.add("BiasAdd", product, b), name="y")
    return graph.write(folder, "y:0", **options), lambda x: np.maximum(np.asarray(x) @ w + b, 0)


def layer(kind, name, *sources, **config):
    """In Keras 2's form. Each source is a layer's name, or a (name, call, output)."""
    inbound = [[*((source, 0, 0) if isinstance(source, str) else source), {}] for source in sources]
    return {
        "class_name": kind,
        "name": name,
        "config": {"name": name, **config},
        "inbound_nodes": [inbound] * bool(inbound),
    }


def write_layers(folder, model, weights, version="2.15.0"):
    topology = {"keras_version": version, "backend": "tensorflow", "model_config": model}
    return write_tfjs(folder, topology, {name: narrowed(x) for name, x in weights.items()}, format="layers-model")


def write_onnx(path, text, external=False, **weights):
    """From a graph in ONNX's text form."""
    import onnx

    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]>\n{text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in weights.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, str(path), save_as_external_data=external, location="weights.data", size_threshold=0)
    return path
