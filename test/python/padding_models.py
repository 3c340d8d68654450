"""Writes small ONNX models with a variable length, into the folder given as the argument."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node


def tensor(name, shape, element=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def save(name, nodes, inputs, outputs, **constants):
    weights = [numpy_helper.from_array(np.array(values), key) for key, values in constants.items()]
    graph = helper.make_graph(nodes, name, inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    onnx.save(model, str(Path(sys.argv[1]) / f"{name}.onnx"))


save(
    "attention",
    [
        node("Gather", ["table", "ids"], ["hidden"]),
        node("Transpose", ["hidden"], ["keys"], perm=[0, 2, 1]),
        node("MatMul", ["hidden", "keys"], ["scores"]),
        node("Neg", ["extra"], ["negated"]),
    ],
    [tensor("ids", ["batch", "length"], TensorProto.INT64), tensor("extra", ["batch", "width"])],
    [
        tensor("hidden", ["batch", "length", 2]),
        tensor("scores", ["batch", "length", "length"]),
        tensor("negated", ["batch", "width"]),
    ],
    table=np.arange(20, dtype=np.float32).reshape(10, 2),
)
for name, length in [("doubled", "twice"), ("misnamed", "length")]:
    save(
        name,
        [node("Concat", ["x", "x"], ["y"], axis=1)],
        [tensor("x", ["batch", "length"])],
        [tensor("y", ["batch", length])],
    )
print("null")
