"""Writes a classifier whose weights lie in a file of their own, into the folder given as the argument."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

weights = np.random.default_rng(0).normal(size=(64, 32)).astype(np.float32)
graph = helper.make_graph(
    [helper.make_node("MatMul", ["pixels", "w"], ["y"]), helper.make_node("ArgMax", ["y"], ["top"], axis=1)],
    "dense",
    [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 64])],
    [
        helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", 32]),
        helper.make_tensor_value_info("top", TensorProto.INT64, ["batch", 1]),
    ],
    [numpy_helper.from_array(weights, "w")],
)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
onnx.save(model, str(Path(sys.argv[1]) / "model.onnx"), save_as_external_data=True, location="weights.bin")
print("null")
