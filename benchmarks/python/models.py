"""The benchmark's ONNX graphs, and the seeded inputs that each model is sent."""

from collections.abc import Sequence
from typing import Any, Union

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Tensors = dict[str, NDArray[Any]]
Dims = Sequence[Union[int, str]]

CLS_TOKEN = 101
SEP_TOKEN = 102
WORD_TOKENS = range(2000, 30000)
MIXED_REQUESTS = 400
CANVAS_FLOATS = 6 * 224 * 224


def float_model(
    nodes: list[onnx.NodeProto], input_dims: Dims, output_dims: Dims, weights: Tensors
) -> onnx.ModelProto:
    graph = helper.make_graph(
        nodes,
        "benchmark",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", *input_dims])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", *output_dims])],
        [numpy_helper.from_array(values.astype(np.float32), name) for name, values in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def tiny_model() -> onnx.ModelProto:
    return float_model([helper.make_node("Add", ["x", "x"], ["y"])], [16], [16], {})


def vector_model() -> onnx.ModelProto:
    return float_model([helper.make_node("Add", ["x", "x"], ["y"])], ["length"], ["length"], {})


def canvas_model(random: np.random.Generator) -> onnx.ModelProto:
    """Makes one float into so many that they are 3 MB as JSON."""
    scale = helper.make_node("Mul", ["x", "pixels"], ["y"])
    return float_model([scale], [1], [CANVAS_FLOATS], {"pixels": random.random(CANVAS_FLOATS)})


def mlp_model(random: np.random.Generator) -> onnx.ModelProto:
    weights: Tensors = {}
    for layer, (fan_in, fan_out) in enumerate([(128, 1024), (1024, 1024), (1024, 10)], start=1):
        weights[f"weights{layer}"] = random.normal(0, np.sqrt(2 / fan_in), (fan_in, fan_out))
        weights[f"bias{layer}"] = random.normal(0, 0.1, fan_out)
    nodes = [
        helper.make_node("Gemm", ["x", "weights1", "bias1"], ["dense1"]),
        helper.make_node("Relu", ["dense1"], ["hidden1"]),
        helper.make_node("Gemm", ["hidden1", "weights2", "bias2"], ["dense2"]),
        helper.make_node("Relu", ["dense2"], ["hidden2"]),
        helper.make_node("Gemm", ["hidden2", "weights3", "bias3"], ["y"]),
    ]
    return float_model(nodes, [128], [10], weights)


def heavy_model(random: np.random.Generator, views: int) -> onnx.ModelProto:
    """Averages a dense network over many views of its input. Each costs 2.4 MFLOP a row, in any batch."""
    weights: Tensors = {"views": random.normal(0, 1, (views, 1, 128))}
    for layer, (fan_in, fan_out) in enumerate([(128, 1024), (1024, 1024), (1024, 10)], start=1):
        weights[f"weights{layer}"] = random.normal(0, np.sqrt(2 / fan_in), (fan_in, fan_out))
    nodes = [
        helper.make_node("Mul", ["x", "views"], ["viewed"]),
        helper.make_node("MatMul", ["viewed", "weights1"], ["dense1"]),
        helper.make_node("Relu", ["dense1"], ["hidden1"]),
        helper.make_node("MatMul", ["hidden1", "weights2"], ["dense2"]),
        helper.make_node("Relu", ["dense2"], ["hidden2"]),
        helper.make_node("MatMul", ["hidden2", "weights3"], ["scores"]),
        helper.make_node("ReduceMean", ["scores"], ["y"], axes=[0], keepdims=0),
    ]
    return float_model(nodes, [128], [10], weights)


def image_model() -> onnx.ModelProto:
    mean = helper.make_node("ReduceMean", ["x"], ["y"], axes=[2, 3], keepdims=0)
    return float_model([mean], [3, 224, 224], [3], {})


def floats(random: np.random.Generator, *dims: int) -> Tensors:
    return {"x": random.random((1, *dims), dtype=np.float32)}


def tokens(random: np.random.Generator, length: int, rows: int = 1) -> Tensors:
    ids = random.integers(WORD_TOKENS.start, WORD_TOKENS.stop, (rows, length), dtype=np.int64)
    ids[:, 0] = CLS_TOKEN
    ids[:, -1] = SEP_TOKEN
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def mixed_tokens(random: np.random.Generator) -> list[Tensors]:
    """Requests whose lengths are spread like those of real sentences, with a mean of 17 tokens."""
    lengths = random.lognormal(mean=2.7, sigma=0.55, size=MIXED_REQUESTS)
    return [tokens(random, max(3, round(length))) for length in lengths]
