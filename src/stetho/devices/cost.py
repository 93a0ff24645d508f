"""What one run of a graph takes."""

import math
from dataclasses import dataclass

import onnx
from onnx import helper, numpy_helper

from stetho.arrays import Floats
from stetho.pipeline.runtime import session


@dataclass(frozen=True)
class Cost:
    weight_bytes: int
    working_bytes: int
    """The most that intermediate results hold at once, in the graph's order and with no fusing."""
    multiply_adds: int
    """Of the convolutions, matrix products and recurrent layers."""


def cost_of(model: onnx.ModelProto, inputs: dict[str, Floats]) -> Cost:
    """Measured by running it, with every intermediate result made an output."""
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output if name]
    del opened.graph.output[:]
    opened.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    found = dict(zip(names, session(opened.SerializeToString()).run(None, inputs), strict=True))
    weights = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    values = weights | inputs | found

    last_use = {name: step for step, node in enumerate(model.graph.node) for name in node.input}
    alive = {name: x.nbytes for name, x in inputs.items()}
    constant, most, operations = set(weights), 0, 0
    for step, node in enumerate(model.graph.node):
        if set(filter(None, node.input)) <= constant:
            constant |= set(node.output)
            continue
        alive |= {name: getattr(values[name], "nbytes", 0) for name in node.output if name}
        most = max(most, sum(alive.values()))
        alive = {name: size for name, size in alive.items() if last_use.get(name, -1) > step}
        if node.op_type == "GRU":
            steps = math.prod(values[node.input[0]].shape[:2])
            operations += steps * sum(values[name].size for name in node.input[1:3])
        elif node.op_type in ("Conv", "MatMul", "Gemm"):
            first, second = (values[name] for name in node.input[:2])
            each = second[0].size if node.op_type == "Conv" else first.shape[-1]
            operations += values[node.output[0]].size * each
    return Cost(sum(x.nbytes for x in weights.values()), most, operations)
