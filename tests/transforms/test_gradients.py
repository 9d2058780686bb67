"""Every differentiable case on cpu, and a share of them on each GPU backend. Conformance runs the rest."""

import zlib

import numpy as np
import pytest
from case_check import SLOW_FAMILIES
from gradient_check import CHECKS
from onnx import TensorProto, helper, numpy_helper, save
from support import assert_close

import twinshade as ts
from twinshade.core import context
from twinshade.core.gradients import find_rule
from twinshade.core.ops import Record
from twinshade.testing.cases import families, family_cases
from twinshade.transforms.backward import GradientTape

SHARES = {"cpu": 1, "webgpu": 10, "webgl": 10}  # one case in so many
RUNS = [
    pytest.param(*check.values, name, id=f"{check.id}-{name}")
    for check in CHECKS
    for name, share in SHARES.items()
    if zlib.crc32(f"{check.id} {name}".encode()) % share == 0 and (share == 1 or not check.id.startswith(SLOW_FAMILIES))
]


@pytest.mark.parametrize(("check", "name"), RUNS)
def test_gradient(check, name):
    with ts.use_backend(name):
        check.first_order()


@pytest.mark.parametrize("family", families())
def test_every_op_that_a_float_argument_reaches_has_a_rule(family):
    """That includes the ops that rules apply: their records join the tape while we walk it."""
    tape, seen, missing = GradientTape(), set(), []
    with ts.use_backend("cpu"), context.changed(tapes=(tape,)):
        for case in family_cases(family):
            args = [ts.asarray(x) for x in case.args]
            tape.watched.update(node for x in args if x.dtype.kind in "fc" for node in x._planes)
            try:
                case.fn(*args)
            except ts.GradientError:  # it reads its argument on the host, and says that it has no gradient
                assert not case.differentiable
        for record in (step for step in tape if isinstance(step, Record)):
            for position in tape.varying(record):
                if (record.op, position) not in seen:
                    seen.add((record.op, position))
                    if rule := find_rule(record.op, position):
                        rule(record.result, record.result, *record.arguments)
                    else:
                        missing.append(f"{record.op.name}, argument {position}")
    assert not missing, "; ".join(missing)


def test_gradients_flow_through_a_loaded_model(backend, rng, tmp_path):
    x, weights = rng.normal(size=(2, 3)).astype(np.float32), rng.normal(size=(3, 4)).astype(np.float32)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["product"]), helper.make_node("Tanh", ["product"], ["y"])]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", n])] for name, n in (("x", 3), ("y", 4))]
    graph = helper.make_graph(nodes, "dense", *ends, [numpy_helper.from_array(weights, "w")])
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "dense.onnx")
    model = ts.load(tmp_path / "dense.onnx")
    model(x)  # a plan that is already compiled must not hide the ops
    slope = ts.grad(lambda x: ts.sum(model(x)))
    for found in (slope(x), ts.jit(slope)(x)):
        assert_close(found, (1 - np.tanh(x @ weights) ** 2) @ weights.T)
