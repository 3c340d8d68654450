"""Prints the ONNX models of the sequence tests, as a JSON object of hex strings."""

import json

from onnx import TensorProto
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info


def tensor(name, element=TensorProto.INT32, width=1):
    return make_tensor_value_info(name, element, ["rows", width])


def serialize(nodes, inputs, outputs):
    graph = make_graph(nodes, "graph", inputs, outputs)
    return make_model(graph, opset_imports=[make_opsetid("", 18)], ir_version=9).SerializeToString().hex()


def summing():
    nodes = [
        make_node("Add", ["X", "S_IN"], ["S_OUT"]),
        make_node("Identity", ["S_OUT"], ["Y"]),
        make_node("Concat", ["START", "END", "READY"], ["FLAGS"], axis=1),
        make_node("Identity", ["CORRID"], ["ID"]),
    ]
    inputs = [*map(tensor, ["X", "S_IN", "START", "END", "READY"]), tensor("CORRID", TensorProto.STRING)]
    outputs = [tensor("Y"), tensor("S_OUT"), tensor("FLAGS", width=3), tensor("ID", TensorProto.STRING)]
    return serialize(nodes, inputs, outputs)


def growing():
    nodes = [make_node("Concat", ["S_IN", "X"], ["S_OUT"], axis=1)]
    return serialize(nodes, [tensor("X"), tensor("S_IN", width="seen")], [tensor("S_OUT", width="more")])


print(json.dumps({"summing": summing(), "growing": growing()}))
