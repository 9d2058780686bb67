"""A TensorFlow graph as a program.

TensorFlow has two kinds of control flow. `If` and `While` name functions in the graph's library. The older kind
is drawn in the graph itself: a `Switch` sends its data down one of two edges and leaves the other *dead*, deadness
spreads, and a `Merge` takes whichever input is alive. A loop is a cycle through both, which we cut out as a body:

    Enter -> Merge -> Switch -> Exit
               ^  \\    ^  \\
               |   LoopCond  the body -> NextIteration
               '------------------------------'
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from twinshade.importers import limits
from twinshade.importers.parameters import replaceable
from twinshade.importers.program import Program, TensorInfo
from twinshade.importers.registry import is_registered, refuse_unsupported, registered_op
from twinshade.importers.runner import Step, malformed
from twinshade.importers.tfjs import lists, network, ops
from twinshade.importers.tfjs.nodes import (
    Node,
    dtype_named,
    maker_name,
    output_number,
    parse_nodes,
    parse_reference,
    parse_shape,
)
from twinshade.importers.values import Value, known
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import ModelError

Run = Callable[..., Sequence[Value]]

DEAD = object()
_FUNCTIONS = {  # the attributes in which these ops name functions
    **dict.fromkeys(("If", "StatelessIf"), ("then_branch", "else_branch")),
    **dict.fromkeys(("While", "StatelessWhile"), ("cond", "body")),
    **dict.fromkeys(("PartitionedCall", "StatefulPartitionedCall"), ("f",)),
}
_STRUCTURE = ("Const", "Enter", "Exit", "LoopCond", "Merge", "NextIteration", "Placeholder", "Switch")
SUPPORTED = frozenset({*ops.OPS, *lists.OPS, *_FUNCTIONS, *_STRUCTURE})


def read(topology: dict[str, Any], signature: dict[str, Any], weights: dict[str, HostArray]) -> Program:
    nodes = parse_nodes(topology["node"])
    library = _Library((topology.get("library") or {}).get("function") or [], weights)
    refuse_unsupported(library.unsupported(nodes))
    named = {
        side: {key: parse_reference(entry.get("name", key), nodes) for key, entry in signature.get(side, {}).items()}
        for side in ("inputs", "outputs")
    }
    inputs = _inputs(nodes, named["inputs"].values(), weights)
    outputs = {name: _declared(name, signature["outputs"][key]) for key, name in named["outputs"].items()}
    if not outputs:
        used = {maker_name(source) for node in nodes.values() for source in (*node.inputs, *node.controls)}
        last = [
            n for n in nodes.values() if n.name not in used and n.op not in ("Assert", "Const", "NoOp", "Placeholder")
        ]
        outputs = {node.name: TensorInfo(node.name) for node in last}
    graph = _Graph(nodes, library, outputs)
    given = {info.name for info in inputs}
    everything = [name for name, node in nodes.items() if node.op not in ("Assert", "Const", "NoOp")]
    # What a loop's nodes mean depends on the loop, so there we keep only what the outputs need.
    steps, constants = graph.steps(outputs if graph.frames else [*outputs, *everything], given)
    defaults = {name: weights[nodes[name].inputs[0]] for name in given if nodes[name].inputs}
    aliases = named["inputs"] | named["outputs"]
    offered = replaceable(constants, steps)
    return Program(
        "tfjs graph", inputs, list(outputs.values()), constants | defaults, steps, aliases=aliases, replaceable=offered
    )


def _inputs(nodes: dict[str, Node], first: Iterable[str], weights: dict[str, HostArray]) -> list[TensorInfo]:
    """The placeholders, those in the signature first. One whose default is computed is no input."""
    inputs = []
    for node in (nodes[name] for name in dict.fromkeys([*first, *nodes]) if name in nodes):
        if node.op == "Placeholder" or (node.op == "PlaceholderWithDefault" and node.inputs[0] in weights):
            with malformed(f"input {node.name!r}"):
                inputs.append(TensorInfo(node.name, node.get("shape"), node.dtype("dtype")))
    return inputs


def _declared(name: str, entry: dict[str, Any]) -> TensorInfo:
    declared = entry.get("dtype", "")
    dtype = np.dtype(np.int64) if declared == "DT_INT64" else dtype_named(declared)
    return TensorInfo(name, parse_shape(entry.get("tensorShape")), dtype)


class _Library:
    """The graph's functions, each made a program when it is first called, and the weights that all share."""

    def __init__(self, functions: list[dict[str, Any]], weights: dict[str, HostArray]) -> None:
        self.definitions = {function["signature"]["name"]: function for function in functions}
        self.nodes = {name: parse_nodes(function.get("nodeDef") or []) for name, function in self.definitions.items()}
        self.weights = weights
        self._programs: dict[str, Program] = {}

    def unsupported(self, nodes: dict[str, Node]) -> set[str]:
        missing, waiting, unseen = set(), list(nodes.values()), dict(self.nodes)
        while waiting:
            node = waiting.pop()
            for key in _FUNCTIONS.get(node.op, ()):
                waiting += unseen.pop(node[key], {}).values()
            if not is_registered("tfjs", node.op):
                missing.update([node.op] if node.op not in SUPPORTED else network.unsupported_fusions(node))
        return missing

    def program(self, name: str, depth: int) -> Program:
        limits.check_nesting(depth)
        if name not in self.definitions:
            raise ModelError(f"the function {name!r} is not in the graph's library")
        if name not in self._programs:
            signature, returns = self.definitions[name]["signature"], self.definitions[name].get("ret", {})
            inputs = [argument["name"] for argument in signature.get("inputArg", ())]
            outputs = [parse_reference(returns[a["name"]], self.nodes[name]) for a in signature.get("outputArg", ())]
            self._programs[name] = _Graph(self.nodes[name], self, outputs).program(inputs, outputs, depth)
        return self._programs[name]


class _Graph:
    def __init__(self, nodes: dict[str, Node], library: _Library, outputs: Iterable[str]) -> None:
        self.nodes, self.library = nodes, library
        self.readers: dict[str, list[Node]] = defaultdict(list)
        self.used: dict[str, int] = defaultdict(int)  # how many of a node's outputs are referred to
        self.frames: dict[str, list[Node]] = defaultdict(list)  # the Enter nodes of each loop
        for node in nodes.values():
            for source in (*node.inputs, *node.controls):
                self.readers[maker_name(source)].append(node)
            if node.op == "Enter":
                self.frames[node["frame_name"]].append(node)
        for value in (*outputs, *(source for node in nodes.values() for source in node.inputs)):
            self.used[maker_name(value)] = max(self.used[maker_name(value)], output_number(value) + 1)
        self.mortal = self._after([n for n in nodes.values() if n.op == "Switch" and not self._is_loop_switch(n)])

    def _after(self, waiting: list[Node]) -> set[str]:
        found = set()
        while waiting:
            node = waiting.pop()
            if node.name not in found:
                found.add(node.name)
                waiting += self.readers[node.name]
        return found

    def _maker(self, value: str) -> Node:
        if maker_name(value) not in self.nodes:
            raise ModelError(f"the graph refers to {value!r}, which is not one of its nodes")
        return self.nodes[maker_name(value)]

    def _is_loop_switch(self, node: Node) -> bool:
        predicate = self.nodes.get(node.inputs[1]) if node.op == "Switch" else None
        return predicate is not None and predicate.op == "LoopCond"

    def program(self, inputs: Sequence[str], outputs: Sequence[str], depth: int) -> Program:
        limits.check_nesting(depth)
        steps, constants = self.steps(outputs, set(inputs), depth)
        return Program("tfjs graph", list(map(TensorInfo, inputs)), list(map(TensorInfo, outputs)), constants, steps)

    def steps(self, wanted: Iterable[str], given: set[str], depth: int = 0) -> tuple[list[Step], dict[str, HostArray]]:
        """What lies between the `given` values and the `wanted` ones."""
        steps, constants, done, waiting = [], {}, set(given), list(wanted)
        while waiting:
            value = waiting.pop()
            if maker_name(value) in done:
                continue
            node = self._maker(value)
            with malformed(f"node {node.name!r} ({node.op})"):
                if node.op == "Const" and not self._controls(node):
                    constants[node.name] = self._constant(node)
                    done.add(node.name)
                    continue
                step = self._loop(node, depth + 1) if node.op == "Exit" else self._step(node, depth)
            steps.append(step)
            done.update(step.outputs)
            waiting += step.inputs
        return steps, constants

    def _constant(self, node: Node) -> HostArray:
        node.dtype("dtype")  # refuses strings
        if node.name not in self.library.weights:
            raise ModelError("its value is not in the weights manifest")
        return self.library.weights[node.name]

    def _controls(self, node: Node) -> list[str]:
        """The control inputs that matter to us, which are those that may be dead."""
        return [name for name in node.controls if name in self.mortal and self.nodes[name].op != "Switch"]

    def _step(self, node: Node, depth: int) -> Step:
        outputs = node.outputs(self.used[node.name])
        if self._is_loop_switch(node):  # seen from the body, which runs only if the condition holds
            return Step(node.name, node.op, node.inputs[:1], outputs, lambda x: [DEAD, x])
        if node.op == "Merge":
            return Step(node.name, node.op, node.inputs, outputs, _merge)
        inputs = node.inputs[:1] if node.op in ("Assert", "Print") else node.inputs  # the rest is the message
        run = self._run(node, depth)
        if node.name in self.mortal:
            run = _unless_dead(run, len(inputs), len(outputs))
        return Step(node.name, node.op, [*inputs, *self._controls(node)], outputs, run)

    def _run(self, node: Node, depth: int) -> Run:
        if is_registered("tfjs", node.op):
            options = {key: value for key, value in node.attributes.items() if key != "T" and not key.startswith("_")}
            return registered_op("tfjs", node.op, options)
        if node.op == "Const":
            constant = self._constant(node)
            return lambda: [constant]
        if node.op == "Switch":
            return lambda x, predicate: [DEAD, x] if _holds(predicate) else [x, DEAD]
        if node.op in _STRUCTURE:
            return lambda x: [x]
        if node.op in _FUNCTIONS:
            first, *other = (self.library.program(node[key], depth + 1) for key in _FUNCTIONS[node.op])
            if node.op.endswith("If"):
                return lambda condition, *values: (first if _holds(condition) else other[0])(*values)
            return (lambda *values: _repeat(first, other[0], values, ())) if other else first
        if node.op in lists.OPS:
            return lambda *values: lists.OPS[node.op](node, *values)
        return lambda *values: ops.run(node, values)

    def _loop(self, exit: Node, depth: int) -> Step:
        """The whole loop that `exit` leaves, as one step."""
        switch = self._maker(exit.inputs[0])
        frame = self._sources(self._maker(switch.inputs[0]))["Enter"]["frame_name"]
        enters = self.frames[frame]
        merges = {n.name: self._sources(n) for enter in enters for n in self.readers[enter.name] if n.op == "Merge"}
        merges = {name: sources for name, sources in merges.items() if "NextIteration" in sources}
        starts = [sources["Enter"].name for sources in merges.values()]
        fixed = [enter.name for enter in enters if enter.name not in starts]
        exits = {
            last.name: number
            for number, merge in enumerate(merges)
            for fork in filter(self._is_loop_switch, self.readers[merge])
            for last in self.readers[fork.name]
            if last.op == "Exit"
        }
        if exit.name not in exits:
            raise ModelError("it does not follow a loop's Enter, Merge and Switch")
        condition = self.program([*merges, *fixed], switch.inputs[1:], depth)
        body = self.program([*merges, *fixed], [sources["NextIteration"].name for sources in merges.values()], depth)

        def run(*values: Value) -> list[Value]:
            final = _repeat(condition, body, values[: len(starts)], values[len(starts) :])
            return [final[number] for number in exits.values()]

        return Step(frame, "While", [*starts, *fixed], list(exits), _unless_dead(run, len(enters), len(exits)))

    def _sources(self, merge: Node) -> Mapping[str, Node]:
        return {source.op: source for source in map(self._maker, merge.inputs)}


def _holds(condition: Value) -> bool:
    value = known(condition)
    return bool(value.item() if value.size == 1 else value.size)


def _merge(*values: Value) -> list[Value]:
    return next(([x, np.int32(number)] for number, x in enumerate(values) if x is not DEAD), [DEAD, DEAD])


def _unless_dead(run: Run, inputs: int, outputs: int) -> Run:
    """Values after the first `inputs` are control inputs."""
    return lambda *values: [DEAD] * outputs if any(x is DEAD for x in values) else run(*values[:inputs])


def _repeat(condition: Program, body: Program, carried: Sequence[Value], fixed: Sequence[Value]) -> Sequence[Value]:
    for _ in limits.trips():
        if not _holds(condition(*carried, *fixed)[0]):
            break
        carried = body(*carried, *fixed)
    return carried
