"""Writes the model repositories that the end-to-end tests serve.

Usage: make_models.py FOLDER. FOLDER/models all load, and FOLDER/broken holds one that does not.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

ROOT = Path(sys.argv[1])

ONNX_NAMES = {"FP16": "FLOAT16", "BF16": "BFLOAT16", "FP32": "FLOAT", "FP64": "DOUBLE", "BYTES": "STRING"}
DATATYPES = ["BOOL", *(f"{sign}INT{bits}" for sign in ("U", "") for bits in (8, 16, 32, 64)), *ONNX_NAMES]

# A batch runs only when it is full, so a test decides when the requests before it stop waiting.
WAITS_FOR_FULL_BATCH = "dynamic_batching { max_queue_delay_microseconds: 3600000000 }"


def tensor(name, datatype, shape):
    return make_tensor_value_info(name, getattr(TensorProto, ONNX_NAMES.get(datatype, datatype)), shape)


def constant(name, value, dtype):
    return numpy_helper.from_array(np.array(value, dtype), name)


def save(name, nodes, inputs, outputs, constants=(), config=None, version=1):
    graph = make_graph(nodes, "graph", inputs, outputs, constants)
    folder = ROOT / "models" / name
    (folder / str(version)).mkdir(parents=True)
    model = make_model(graph, opset_imports=[make_opsetid("", 18)], ir_version=9)
    onnx.save(model, folder / str(version) / "model.onnx")
    if config is not None:
        (folder / "config.pbtxt").write_text(f'backend: "onnxruntime"\n{config}\n', encoding="utf-8")
    return folder


def echo(name, datatype, shape, config=None, version=1):
    inputs, outputs = [tensor("IN", datatype, shape)], [tensor("OUT", datatype, shape)]
    return save(name, [make_node("Identity", ["IN"], ["OUT"])], inputs, outputs, (), config, version)


for datatype in DATATYPES:
    echo(f"echo_{datatype}", datatype, ["batch", "length"], "max_batch_size: 8")

echo("gate", "INT32", ["batch", "length"], f"max_batch_size: 4 {WAITS_FOR_FULL_BATCH}")
echo("word", "BYTES", ["batch", 1])
echo("pairs", "FP32", ["batch", "count", 2])
echo("café au lait", "INT32", ["batch", 1])
echo('odd"name{a=1}', "INT32", ["batch", 1], r'metric_tags { key: "team" value: "a \"b\" \\ c\nd é" }')
echo("matrix", "FP32", ["rows", "columns"], 'input { name: "IN" data_type: TYPE_FP32 dims: [-1, -1] }')

LABELLED = (
    'max_batch_size: 4 output { name: "OUT" data_type: TYPE_FP32 dims: 4 label_filename: "labels.txt" }'
)
labels = echo("scores", "FP32", ["batch", 4], LABELLED) / "labels.txt"
labels.write_text("cat\ndog\npiña\n", encoding="utf-8")

save(
    "add_sub",
    [make_node("Add", ["A", "B"], ["SUM"]), make_node("Sub", ["A", "B"], ["DIFFERENCE"])],
    [tensor(name, "FP32", ["batch", 2]) for name in ("A", "B")],
    [tensor(name, "FP32", ["batch", 2]) for name in ("SUM", "DIFFERENCE")],
)

# Each version adds its own number.
for version in (1, 2):
    save(
        "versioned",
        [make_node("Add", ["IN", "version"], ["OUT"])],
        [tensor("IN", "INT32", ["batch", 1])],
        [tensor("OUT", "INT32", ["batch", 1])],
        [constant("version", version, np.int32)],
        "version_policy { all {} }",
        version,
    )

save(
    "optional",
    [make_node("Add", ["IN", "OFFSET"], ["OUT"])],
    [tensor("IN", "INT32", [1]), tensor("OFFSET", "INT32", [1])],
    [tensor("OUT", "INT32", [1])],
    [constant("OFFSET", [100], np.int32)],
    'input { name: "IN" data_type: TYPE_INT32 dims: 1 }\n'
    'input { name: "OFFSET" data_type: TYPE_INT32 dims: 1 optional: true }',
)

# Fails on an index outside its table, as a language model does on a token outside its vocabulary.
save(
    "lookup",
    [make_node("Gather", ["table", "IN"], ["OUT"])],
    [tensor("IN", "INT32", ["batch", 1])],
    [tensor("OUT", "INT32", ["batch", 1])],
    [constant("table", np.arange(10) * 10, np.int32)],
    f"max_batch_size: 8 {WAITS_FOR_FULL_BATCH}",
)

# Counts from 0 to IN, which gives a large reply to a small request.
save(
    "count",
    [make_node("Squeeze", ["IN"], ["limit"]), make_node("Range", ["zero", "limit", "one"], ["OUT"])],
    [tensor("IN", "INT32", [1])],
    [tensor("OUT", "INT32", ["length"])],
    [constant("zero", 0, np.int32), constant("one", 1, np.int32)],
)

# Never finishes.
turn = make_graph(
    [make_node("Identity", ["go"], ["go_on"]), make_node("Neg", ["before"], ["after"])],
    "turn",
    [tensor("turn", "INT64", []), tensor("go", "BOOL", []), tensor("before", "INT32", [1])],
    [tensor("go_on", "BOOL", []), tensor("after", "INT32", [1])],
)
save(
    "endless",
    [make_node("Loop", ["turns", "", "IN"], ["OUT"], body=turn)],
    [tensor("IN", "INT32", [1])],
    [tensor("OUT", "INT32", [1])],
    [constant("turns", 2**62, np.int64)],
)

broken = ROOT / "broken" / "corrupt" / "1"
broken.mkdir(parents=True)
(broken / "model.onnx").write_text("not a model")
