"""Writes the ONNX models that the backend's tests load, into the folder given as the argument."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

FOLDER = Path(sys.argv[1])
FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
ELEMENT_TYPES = {
    "BOOL": BOOL,
    "UINT8": TensorProto.UINT8,
    "UINT16": TensorProto.UINT16,
    "UINT32": TensorProto.UINT32,
    "UINT64": TensorProto.UINT64,
    "INT8": TensorProto.INT8,
    "INT16": TensorProto.INT16,
    "INT32": TensorProto.INT32,
    "INT64": INT64,
    "FP16": TensorProto.FLOAT16,
    "BF16": TensorProto.BFLOAT16,
    "FP32": FLOAT,
    "FP64": TensorProto.DOUBLE,
    "BYTES": TensorProto.STRING,
}

node = helper.make_node


def tensor(name, shape, element=FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def constant(name, values, dtype=np.float32):
    return numpy_helper.from_array(np.array(values, dtype=dtype), name)


def save(name, nodes, inputs, outputs, weights=(), **options):
    graph = helper.make_graph(nodes, "test", inputs, outputs, list(weights))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    path = FOLDER / f"{name}.onnx"
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, str(path), **options)


def save_scaling(name, factor, shape):
    nodes = [node("Mul", ["x", "factor"], ["y"])]
    save(name, nodes, [tensor("x", shape)], [tensor("y", shape)], [constant("factor", factor)])


def contract_models():
    grid = ["rows", "length"]
    save(
        "lookup",
        [node("Gather", ["table", "ids"], ["squares"]), node("Neg", ["ids"], ["negated"])],
        [tensor("ids", grid, INT64)],
        [tensor("squares", grid, INT64), tensor("negated", grid, INT64)],
        [constant("table", np.arange(100) ** 2, np.int64)],
    )
    save(
        "echo",
        [node("Identity", [f"in_{name}"], [f"out_{name}"]) for name in ELEMENT_TYPES],
        [tensor(f"in_{name}", ["rows", name], element) for name, element in ELEMENT_TYPES.items()],
        [tensor(f"out_{name}", ["rows", name], element) for name, element in ELEMENT_TYPES.items()],
    )
    step = helper.make_graph(
        [node("Identity", ["go"], ["go_on"]), node("Add", ["so_far", "one"], ["more"])],
        "step",
        [tensor("index", [], INT64), tensor("go", [], BOOL), tensor("so_far", [1], INT64)],
        [tensor("go_on", [], BOOL), tensor("more", [1], INT64)],
    )
    save(
        "count",
        [node("Loop", ["steps", "", "zero"], ["counted"], body=step)],
        [tensor("steps", [1], INT64)],
        [tensor("counted", [1], INT64)],
        [constant("zero", [0], np.int64), constant("one", [1], np.int64)],
    )


def shape_models():
    save_scaling("double", 2, ["rows", 2])
    save_scaling("triple", 3, ["rows", 2])
    save_scaling("scalar", 2, [])
    save_scaling("vector", 2, ["rows"])
    save_scaling("fixed", 2, [1, 2])
    save_scaling("square", 2, ["rows", 2, 2])
    save_scaling("image", 2, ["rows", 3, "height", "width"])
    save_scaling("any_rank", 2, None)
    save("handed_back", [], [tensor("x", ["rows", "length"])], [tensor("x", ["rows", "length"])])
    save(
        "viewed",
        [node("Flatten", ["x"], ["y"])],
        [tensor("x", ["rows", "length"])],
        [tensor("y", ["rows", "length"])],
    )
    save(
        "reshaped_by_data",
        [node("Reshape", ["x", "shape"], ["y"])],
        [tensor("x", ["length"]), tensor("shape", ["rank"], INT64)],
        [tensor("y", None)],
    )
    save(
        "nonzero",
        [node("NonZero", ["x"], ["found"]), node("Transpose", ["found"], ["y"])],
        [tensor("x", ["rows", 2])],
        [tensor("y", ["count", 2], INT64)],
    )
    save(
        "masked",
        [
            node("NonZero", ["x"], ["found"]),
            node("Size", ["found"], ["twice"]),
            node("Cast", ["twice"], ["float"], to=FLOAT),
            node("Sqrt", ["float"], ["factor"]),
            node("Mul", ["x", "factor"], ["y"]),
        ],
        [tensor("x", ["rows", 2])],
        [tensor("y", ["rows", 2])],
    )
    save(
        "reshaped_by_shape",
        [node("Shape", ["like"], ["shape"]), node("Reshape", ["x", "shape"], ["y"])],
        [tensor("x", ["length"]), tensor("like", ["height", "width"])],
        [tensor("y", ["height", "width"])],
    )
    save(
        "range",
        [node("Abs", ["limit"], ["end"]), node("Range", ["zero", "end", "one"], ["y"])],
        [tensor("limit", [])],
        [tensor("y", ["length"])],
        [constant("zero", 0), constant("one", 1)],
    )
    save(
        "sequence",
        [node("SequenceConstruct", ["x"], ["y"])],
        [tensor("x", [2])],
        [helper.make_tensor_sequence_value_info("y", FLOAT, [2])],
    )


def optional_models():
    rows = ["rows", 2]

    def branch(name, nodes):
        return helper.make_graph(nodes, name, [], [tensor(name, rows)])

    given = branch("sum", [node("OptionalGetElement", ["bias"], ["b"]), node("Add", ["x", "b"], ["sum"])])
    absent = branch("same", [node("Identity", ["x"], ["same"])])
    bias = helper.make_optional_type_proto(helper.make_tensor_type_proto(FLOAT, rows))
    save(
        "optional",
        [
            node("OptionalHasElement", ["bias"], ["has"]),
            node("If", ["has"], ["y"], then_branch=given, else_branch=absent),
        ],
        [tensor("x", rows), helper.make_value_info("bias", bias)],
        [tensor("y", rows)],
    )
    save(
        "overridable",
        [node("Mul", ["x", "factor"], ["y"])],
        [tensor("x", [2]), tensor("factor", [1])],
        [tensor("y", [2])],
        [constant("factor", [10])],
    )


def ragged_models():
    def echo(name, shape, element):
        return (
            node("Identity", [name], [f"{name}_out"]),
            tensor(name, shape, element),
            tensor(f"{name}_out", None, element),
        )

    def save_echo(name, *specs):
        save(name, *zip(*(echo(*spec) for spec in specs)))

    flat = ["total"]
    save_echo("ragged_strings", ("x", flat, TensorProto.STRING))
    save_echo("ragged_mixed", ("x", flat, FLOAT), ("row", ["rows", 2], FLOAT))
    save(
        "ragged_lookup",
        [node("Gather", ["table", "x"], ["y"])],
        [tensor("x", flat, INT64)],
        [tensor("y", ["total", 2])],
        [constant("table", [[index, -index] for index in range(100)])],
    )
    save(
        "ragged_positive",
        [node("Greater", ["x", "zero"], ["kept"]), node("Compress", ["x", "kept"], ["y"])],
        [tensor("x", flat)],
        [tensor("y", ["count"])],
        [constant("zero", 0)],
    )
    # The sum of each request's elements, as the difference between running sums at its two ends.
    save(
        "ragged_sum",
        [
            node("Concat", ["start", "x"], ["padded"], axis=0),
            node("Shape", ["padded"], ["length"]),
            node("Squeeze", ["length"], ["end"]),
            node("Range", ["zero", "end", "one"], ["positions"]),
            node("Cast", ["offsets"], ["edges"], to=INT64),
            node("Unsqueeze", ["edges", "second"], ["column"]),
            node("LessOrEqual", ["positions", "column"], ["before"]),
            node("Cast", ["before"], ["mask"], to=FLOAT),
            node("MatMul", ["mask", "padded"], ["running"]),
            node("Slice", ["running", "second", "far"], ["ends"]),
            node("Slice", ["running", "first", "last"], ["starts"]),
            node("Sub", ["ends", "starts"], ["y"]),
        ],
        [tensor("x", flat), tensor("offsets", ["edges"], TensorProto.INT32)],
        [tensor("y", ["requests"])],
        [constant("start", [0])]
        + [
            constant(name, value, np.int64)
            for name, value in {
                "zero": 0,
                "one": 1,
                "first": [0],
                "second": [1],
                "last": [-1],
                "far": [1 << 30],
            }.items()
        ],
    )
    # Shows every row the whole of the batch input `made`: its shape, and then its elements.
    for name, element in (("INT32", TensorProto.INT32), ("FP32", FLOAT)):
        save(
            f"ragged_witness_{name}",
            [
                node("Shape", ["made"], ["shape"]),
                node("Reshape", ["made", "flat"], ["elements"]),
                node("Cast", ["elements"], ["wide"], to=INT64),
                node("Concat", ["shape", "wide"], ["seen"], axis=0),
                node("Add", ["zero", "seen"], ["y"]),
            ],
            [
                tensor("x", flat, TensorProto.UINT8),
                tensor("zero", ["rows", 1], INT64),
                tensor("made", None, element),
            ],
            [tensor("y", ["rows", "width"], INT64)],
            [constant("flat", [-1], np.int64)],
        )


def stateful_models():
    rows = ["rows", 1]
    save(
        "accumulator",
        [
            node("Where", ["start", "zero", "total"], ["kept"]),
            node("Add", ["kept", "x"], ["next_total"]),
            node("Neg", ["next_total"], ["y"]),
        ],
        [tensor("x", rows), tensor("start", rows, BOOL), tensor("total", rows)],
        [tensor("y", rows), tensor("next_total", rows)],
        [constant("zero", 0)],
    )


def weight_models():
    def affine(name, width, **options):
        save(
            name,
            [node("MatMul", ["x", "scale"], ["scaled"]), node("Add", ["scaled", "shift"], ["y"])],
            [tensor("x", ["rows", width])],
            [tensor("y", ["rows", width])],
            [constant("scale", 2 * np.eye(width)), constant("shift", np.ones(width))],
            **options,
        )

    affine("large", 3584)
    external = {"save_as_external_data": True, "size_threshold": 0}
    affine("external/model", 64, location="model.onnx_data", **external)
    affine("scattered/model", 64, all_tensors_to_one_file=False, **external)


def classifiers():
    features, classes = load_iris(return_X_y=True)
    features = features.astype(np.float32)
    sample = features[::19]
    # Numbers and names whose order of appearance, and whose order as text, are not their sorted order.
    cases = {
        "integer_classes": (LogisticRegression(max_iter=1000), np.array([10, -3, 2])[classes]),
        "string_classes": (
            RandomForestClassifier(n_estimators=5, random_state=0),
            np.array(["épine", "rose", "Zinnia"])[classes],
        ),
        "two_classes": (LogisticRegression(max_iter=1000), (classes == 1).astype(np.int64)),
    }
    for name, (estimator, targets) in cases.items():
        estimator.fit(features, targets)
        onnx.save(to_onnx(estimator, features[:1]), str(FOLDER / f"{name}.onnx"))
        expected = {
            "features": sample.tolist(),
            "labels": [str(label) for label in estimator.predict(sample)],
            "probabilities": estimator.predict_proba(sample).tolist(),
        }
        (FOLDER / f"{name}.json").write_text(json.dumps(expected))


contract_models()
shape_models()
optional_models()
ragged_models()
stateful_models()
weight_models()
classifiers()
print("null")
