"""Writes the soak run's ONNX graphs. Each adds a stamp, which the run overwrites in every update."""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def stamped(
    nodes: list[onnx.NodeProto], inputs: list[str], outputs: list[str], stamp: int
) -> onnx.ModelProto:
    def described(names: list[str]) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(name, TensorProto.INT32, ["batch", "length"]) for name in names]

    weights = [numpy_helper.from_array(np.array(stamp, np.int32), "stamp")]
    graph = helper.make_graph(nodes, "soak", described(inputs), described(outputs), weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("placeholder", type=int)
    args = parser.parse_args()

    add = [helper.make_node("Add", ["x", "stamp"], ["y"])]
    onnx.save(stamped(add, ["x"], ["y"], args.placeholder), args.folder / "add.onnx")
    accumulate = [
        helper.make_node("Add", ["x", "total_before"], ["total"]),
        helper.make_node("Add", ["total", "stamp"], ["y"]),
    ]
    model = stamped(accumulate, ["x", "total_before"], ["y", "total"], args.placeholder)
    onnx.save(model, args.folder / "accumulate.onnx")


if __name__ == "__main__":
    main()
