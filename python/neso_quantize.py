"""Quantises an ONNX model's weights to INT8 with ONNX Runtime's tools. `neso optimize` runs this.

A refusal is the last line of standard error, with the exit status 1.
"""

from __future__ import annotations

import argparse
import logging
import shlex
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import GraphProto

# Convolutions are left alone: quantised without calibration, they are often slower than in FP32.
OPERATORS = ["MatMul", "Attention", "LSTM"]

# What ONNX Runtime turns those into, and what other quantisers leave in a graph.
QUANTISED = {
    "MatMulInteger",
    "QAttention",
    "DynamicQuantizeLSTM",
    "DynamicQuantizeMatMul",
    "MatMulIntegerToFloat",
    "MatMulNBits",
    "QLinearMatMul",
    "QuantizeLinear",
}


def operators_in(graph: GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from operators_in(attribute.g)


def is_quantised(path: str) -> bool:
    import onnx

    return not QUANTISED.isdisjoint(operators_in(onnx.load(path, load_external_data=False).graph))


def quantise(source: str, target: str, external_data: bool, reduce_range: bool) -> None:
    if is_quantised(source):
        sys.exit("it is already quantised; choose the original with --model-version")

    from onnxruntime.quantization import QuantType, quantize_dynamic

    # One scale for each channel drifts far less than one for each tensor, at the same speed.
    quantize_dynamic(
        source,
        target,
        op_types_to_quantize=OPERATORS,
        per_channel=True,
        reduce_range=reduce_range,
        weight_type=QuantType.QInt8,
        use_external_data_format=external_data,
    )
    if not is_quantised(target):
        sys.exit("it has no MatMul, Gemm, Attention or LSTM with FP32 weights to quantise")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--external-data", action="store_true")
    parser.add_argument("--reduce-range", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    try:
        quantise(arguments.source, arguments.target, arguments.external_data, arguments.reduce_range)
    except ModuleNotFoundError as error:
        module = (error.name or "onnx").split(".")[0]
        packages = dict.fromkeys(["onnx", "onnxruntime", "protobuf" if module == "google" else module])
        command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
        sys.exit(f"Python has no module '{module}'; install it with: {command}")
    except Exception as error:
        sys.exit(" ".join(f"{type(error).__name__}: {error}".split()))


if __name__ == "__main__":
    main()
