"""Writes ResNet-18 as ONNX, and ImageNet's labels, into the model repository (or the one given).

The weights (47 MB) come from Hugging Face. The graph is built here, which saves installing PyTorch.
"""

import json
import sys
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

MODELS = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "models"
WEIGHTS = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

nodes: list[onnx.NodeProto] = []


def apply(operator: str, *inputs: str, **attributes: Any) -> str:
    output = f"{operator}_{len(nodes)}"
    nodes.append(helper.make_node(operator, inputs, [output], **attributes))
    return output


def convolve(x: str, convolution: str, norm: str, stride: int) -> str:
    kernel = f"{convolution}.weight"
    x = apply("Conv", x, kernel, strides=[stride] * 2, pads=[WEIGHTS[kernel].shape[-1] // 2] * 4)
    statistics = (f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var"))
    return apply("BatchNormalization", x, *statistics)


def residual_block(x: str, name: str) -> str:
    halves = f"{name}.downsample.0.weight" in WEIGHTS
    y = apply("Relu", convolve(x, f"{name}.conv1", f"{name}.bn1", 2 if halves else 1))
    y = convolve(y, f"{name}.conv2", f"{name}.bn2", 1)
    shortcut = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if halves else x
    return apply("Relu", apply("Add", y, shortcut))


def resnet18() -> onnx.ModelProto:
    x = apply("Relu", convolve("pixels", "conv1", "bn1", 2))
    x = apply("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer in range(1, 5):
        for block in range(2):
            x = residual_block(x, f"layer{layer}.{block}")
    features = apply("Flatten", apply("GlobalAveragePool", x))
    logits = apply("Gemm", features, "fc.weight", "fc.bias", transB=1)
    nodes.append(helper.make_node("Softmax", [logits], ["probabilities"]))

    used = {name for node in nodes for name in node.input}
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(values, name) for name, values in WEIGHTS.items() if name in used],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def imagenet_labels() -> str:
    config = Path(hf_hub_download("microsoft/resnet-50", "config.json"))
    names = json.loads(config.read_bytes())["id2label"]
    # Each is a list of synonyms, of which the first will do.
    return "".join(names[str(index)].split(",")[0] + "\n" for index in range(len(names)))


def write(target: str, content: bytes) -> None:
    path = MODELS / target
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    print("Wrote", path)


write("resnet18/1/model.onnx", resnet18().SerializeToString())
write("label/labels.txt", imagenet_labels().encode())
